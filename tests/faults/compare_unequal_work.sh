# A run that was stopped early is no speed-up over the whole one.
t=$TRACES/streams_events.reel
warpreel replay "$t" --json whole.json
warpreel replay "$t" --max-instructions 20 --json capped.json
if warpreel compare whole.json capped.json | grep -i speed-up; then false; fi
