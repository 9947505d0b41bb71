// The picture of a race: when each of two waves may touch LDS, and which bytes.

const RACE_WIDTH = 320, RACE_LEFT = 62, RACE_ROW = 16, MOST_PHASES = 8, NEAR_BYTES = 128;

const hex = (number) => `${number < 0 ? "-" : ""}0x${Math.abs(number).toString(16)}`;
const raceText = (x, y, text, anchor = "start") => shape("text", { x, y, "text-anchor": anchor }, text);
const raceRowTop = (side) => 16 + side * RACE_ROW;
const raceBox = (className, left, right, y, height) =>
  shape("rect", { class: className, x: left, y, width: Math.max(right - left, 1), height });
const sideBox = (side, left, right) => raceBox(`side-${side}`, left, right, raceRowTop(side) + 3, RACE_ROW - 6);
const overlapBox = (left, right) => raceBox("overlap", left, right, raceRowTop(0), 2 * RACE_ROW);

function raceChart(className, race, title, ...shapes) {
  return shape(
    "svg", { class: className, viewBox: `0 0 ${RACE_WIDTH} ${raceRowTop(2) + 2}`, role: "img", "aria-label": title },
    raceText(0, 11, title), ...race.sides.map(({ wave }, side) => raceText(0, raceRowTop(side) + 12, `wave ${wave}`)), ...shapes);
}

// A column for each phase, from the one before the race. Of too many, those where no access starts or ends share one.
function phaseColumns(sides) {
  const all = sides.flatMap(({ phases }) => phases);
  const ends = [...new Set([Math.max(Math.min(...all) - 1, 0), ...all])].sort((one, other) => one - other);
  const span = ends.at(-1) - ends[0] + 1;
  if (span <= MOST_PHASES) return Array.from({ length: span }, (_, offset) => ends[0] + offset);
  return ends.flatMap((phase, index) => (index && phase > ends[index - 1] + 1 ? [null, phase] : [phase]));
}

function phaseChart(race) {
  const columns = phaseColumns(race.sides), width = (RACE_WIDTH - RACE_LEFT - 2) / columns.length;
  const edge = (column) => RACE_LEFT + column * width;
  const left = (phase) => edge(columns.indexOf(phase)), right = (phase) => left(phase) + width;
  const [one, other] = race.sides.map(({ phases }) => phases);
  const from = Math.max(one[0], other[0]), to = Math.min(one[1], other[1]);
  const barriers = [...columns.keys()].slice(1);
  return raceChart(
    "phases", race, "phase",
    ...(from <= to ? [overlapBox(left(from), right(to))] : []),
    ...columns.map((phase, column) => raceText(edge(column + 0.5), 11, `${phase ?? "\u2026"}`, "middle")),
    ...barriers.map((column) => shape("path", { class: "barrier", d: `M${edge(column)} 3V${raceRowTop(2) + 2}` })),
    ...race.sides.flatMap(({ phases: [first, last] }, side) => [
      sideBox(side, left(first) + 10, right(last) - 5),
      shape("circle", { class: `side-${side}`, cx: left(first) + 10, cy: raceRowTop(side) + RACE_ROW / 2, r: 6.5 }),
    ]),
  );
}

// Both lists are sorted, and the ranges within each are disjoint.
function sharedRanges(one, other) {
  const shared = [];
  for (let i = 0, j = 0; i < one.length && j < other.length;) {
    const start = Math.max(one[i][0], other[j][0]), end = Math.min(one[i][1], other[j][1]);
    if (start < end) shared.push([start, end]);
    if (one[i][1] === end) i++; else j++;
  }
  return shared;
}

function mergedRanges(ranges) {
  const merged = [];
  for (const [start, end] of ranges.toSorted((one, other) => one[0] - other[0])) {
    if (merged.length && start <= merged.at(-1)[1]) merged.at(-1)[1] = Math.max(end, merged.at(-1)[1]);
    else merged.push([start, end]);
  }
  return merged;
}

function byteChart(race, title, ranges, low, high) {
  const x = (byte) => RACE_LEFT + (byte - low) / (high - low) * (RACE_WIDTH - RACE_LEFT - 2);
  const inView = (each) => sharedRanges(each, [[low, high]]);
  return raceChart(
    "bytes", race, title,
    raceText(x(low), 11, hex(low)), raceText(x(high), 11, hex(high - 1), "end"),
    raceBox("ground", x(low), x(high), raceRowTop(0), 2 * RACE_ROW),
    ...inView(sharedRanges(...ranges)).map(([start, end]) => overlapBox(x(start), x(end))),
    ...ranges.flatMap((own, side) => inView(own).map(([start, end]) => sideBox(side, x(start), x(end)))),
    shape("path", { class: "witness", d: `M${x(race.byte + 0.5)} ${raceRowTop(0) - 2}V${raceRowTop(2) + 2}` }),
  );
}

// All the bytes and, where that is too coarse to show them, those near the shared one.
function byteCharts(race) {
  const ranges = race.sides.map((side) => mergedRanges([...side.ranges, [race.byte, race.byte + 1]]));
  const low = Math.min(...ranges.map((own) => own[0][0])), high = Math.max(...ranges.map((own) => own.at(-1)[1]));
  const near = Math.max(race.byte - race.byte % 16 - NEAR_BYTES / 2, low);
  const isFine = ranges.some((own) => own.some(([start, end]) => (end - start) * 64 < high - low));
  return [
    byteChart(race, "LDS byte", ranges, low, high),
    ...(isFine && high - low > 2 * NEAR_BYTES ? [byteChart(race, "close up", ranges, near, near + NEAR_BYTES)] : []),
  ];
}

function raceElement(finding) {
  const { race } = finding, bothTouch = `Both touch byte ${hex(race.byte)}${race.trip === null ? "" : `, on trip ${race.trip}`}.`;
  const sides = race.sides.map((side, index) => element(
    "div", "", element("span", `swatch side-${index}`), `wave ${side.wave}, lane ${side.lane} ${side.writes ? "writes" : "reads"} at `,
    stopLink(finding, side, "", side.place)));
  return element(
    "figure", "race", ...sides, phaseChart(race), ...byteCharts(race),
    element("figcaption", "remark", `${bothTouch} Each access issues at its dot and may last to the end of its bar. Dashed lines are barriers.`));
}
