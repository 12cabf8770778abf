# Everyday Python: routes through a town, a log of the trips, and a report on it. The argument is the number of days.
import heapq
import json
import re
import sys
from collections import Counter
from fractions import Fraction

SIDE = 70


class Crossing:
    def __init__(self, x, y, day):
        self.place = (x, y)
        self.delay = 1 + (x * 31 + y * y * 17 + day * x * y) % 9

    def neighbours(self):
        x, y = self.place
        return [(a, b) for a, b in ((x + 1, y), (x, y + 1), (x - 1, y), (x, y - 1)) if 0 <= a < SIDE and 0 <= b < SIDE]


def trips(town, start):
    seen, frontier = set(), [(0, start)]
    while frontier:
        minutes, place = heapq.heappop(frontier)
        if place not in seen:
            seen.add(place)
            yield place, minutes
            for other in town[place].neighbours():
                heapq.heappush(frontier, (minutes + town[other].delay, other))


for day in range(int(sys.argv[1])):
    town = {(x, y): Crossing(x, y, day) for x in range(SIDE) for y in range(SIDE)}
    log = "\n".join(f"to {x}/{y} in {minutes} min" for (x, y), minutes in trips(town, (day % SIDE, 3)))
    rows = [{"street": int(x), "minutes": int(minutes)} for x, minutes in re.findall(r"to (\d+)/\d+ in (\d+)", log)]
    rows = sorted(json.loads(json.dumps(rows)), key=lambda row: (row["street"], -row["minutes"]))
    quarters = Counter(row["minutes"] // 15 for row in rows)
    print(day, quarters.most_common(2), sum(Fraction(row["minutes"], row["street"] + 1) for row in rows[::50]))
