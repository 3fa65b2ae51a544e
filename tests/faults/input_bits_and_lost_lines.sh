# `8Gb/s` is not 8 gigabytes a second, and a line of a list that is no launch is not passed over.
t=$TRACES/streams_events.reel
if warpreel replay "$t" --set copy.bandwidth=8Gb/s; then false; fi
warpreel export "$t" -o ex
sed -i 's,^kernel-2.traceg,"&",' ex/kernelslist.g
if warpreel import ex -o quoted.reel; then false; fi
