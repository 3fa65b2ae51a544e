# Launch 1 of reduce is short, and finds its code and data where launch 0 left them. With empty caches it takes over twice as long.
warpreel slice "$TRACES/reduce.reel" --launches 1 -o part.reel
warpreel verify part.reel
warpreel replay "$TRACES/reduce.reel" --json whole.json
warpreel replay part.reel --json part.json
warpreel replay part.reel --cold --json cold.json
# Launch 5 of streams_events reads one word, for which an L1 takes a whole line from the L2.
warpreel slice "$TRACES/streams_events.reel" --launches 5 -o word.reel
warpreel replay word.reel --json word.json
python3 - <<'END'
import json, os
whole, part, cold = (json.load(open(name + ".json")) for name in ("whole", "part", "cold"))
(own,), right = part["launches"], whole["launches"][1]
assert abs(own["cycles"] / right["cycles"] - 1) < 0.05, (own["cycles"], right["cycles"])
assert cold["launches"][0]["cycles"] > 2 * right["cycles"]
assert not any("start empty" in warning for warning in part["warnings"])
assert json.load(open("word.json"))["launches"][0]["statistics"]["dram.read_bytes"] == 0
assert os.path.getsize("part.reel") < 8192
END
