# The result of a trace that holds a part of a run never replaces that of the whole, nor compares with it.
warpreel slice "$TRACES/reduce.reel" --launches 1 -o reduce.reel
warpreel replay "$TRACES/reduce.reel" --json whole.json
cp whole.json kept.json
if warpreel replay reduce.reel --json whole.json; then false; fi
cmp whole.json kept.json
warpreel replay reduce.reel --json part.json
warpreel replay reduce.reel --json part.json
warpreel compare whole.json part.json 2>&1 | grep 'cover 2 and 1 launches'

warpreel sweep "$TRACES/reduce.reel" --vary sm.count=15 -o whole
if warpreel sweep reduce.reel --vary sm.count=15 -o whole; then false; fi
warpreel sweep reduce.reel --vary sm.count=15 -o part
warpreel sweep reduce.reel --vary sm.count=15 -o part
