# A link leads to the same file: a slice spares a whole trace behind one, and a report spares its input.
cp "$TRACES/reduce.reel" whole.reel; chmod u+w whole.reel; ln -s whole.reel link.reel
if warpreel slice "$TRACES/kmeans.reel" --launches 0 -o link.reel; then false; fi
cmp whole.reel "$TRACES/reduce.reel"
warpreel replay "$TRACES/streams_events.reel" --json r.json; cp r.json kept; ln -s r.json page.html
if warpreel report r.json -o page.html; then false; fi
cmp r.json kept
