// The report as html.py wrote it. A kernel's code is parsed only when it is needed.

const SEVERITIES = ["error", "warning", "note"], RISKS = ["high", "medium", "low"];
const LEFT_OUT = { texts: ["This code was left out to keep the page small."], rows: [0], places: [""], lanes: {} };

const dataOf = (selector) => [...document.querySelectorAll(selector)].map((each) => JSON.parse(each.textContent));

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Items with one key are told apart as "2 of 3", so that a link never passes to a twin when one is repaired.
function assignIds(items) {
  for (const [key, twins] of groupBy(items, (item) => item.key)) {
    twins.forEach((item, index) => { item.id = twins.length > 1 ? `${key}-${index + 1}of${twins.length}` : key; });
  }
  return new Map(items.map((item) => [item.id, item]));
}

const kernels = dataOf("script.kernel").map((kernel, index) => Object.assign(kernel, { index }));
const findings = kernels.flatMap((kernel) => kernel.findings.map(
  (finding) => Object.assign(finding, { kernel, row: finding.steps.at(-1).row })));
const kernelsById = assignIds(kernels), findingsById = assignIds(findings);

// From here on, findings are in the order of the list: groups as the text report ranks them, each led by its example.
const groupKey = (finding) => `${finding.risk} ${finding.group}`;
const bySeverity = (one, other) => SEVERITIES.indexOf(one.severity) - SEVERITIES.indexOf(other.severity);
const examples = new Set(dataOf("#examples")[0].map((number) => findings[number]));
const groupRanks = new Map([...examples].map((example, rank) => [groupKey(example), rank]));
for (const finding of findings) finding.rank = groupRanks.get(groupKey(finding));
findings.sort((one, other) => one.rank - other.rank || examples.has(other) - examples.has(one) || bySeverity(one, other));

// The rows that a finding's card links to.
const stopsOf = (finding) => [...finding.steps, ...finding.path, ...finding.race?.sides ?? []];

class Code {
  static #latest = null;

  static of(kernel) {
    if (Code.#latest?.kernel !== kernel) Code.#latest = new Code(kernel);
    return Code.#latest;
  }

  constructor(kernel) {
    const [data] = dataOf(`#code-${kernel.index}`), { texts, rows, places, lanes } = data ?? LEFT_OUT;
    Object.assign(this, { kernel, texts, places, textNumbers: rows, length: rows.length, isLeftOut: !data });
    this.lanes = Object.entries(lanes).map(([name, bars]) => ({
      name,
      bars: bars.map(([first, last, track, issuer, isIssued, isRetired]) =>
        ({ lane: name, first, last, track, issuer, isIssued, isRetired })),
    }));
    this.rowsByName = groupBy(rows.keys(), (row) => this.#plainName(row));
  }

  text(row) {
    return this.texts[this.textNumbers[row]];
  }

  #plainName(row) {
    return this.places[row] || this.text(row).slice(0, -1);
  }

  // A row's line, address or label. A macro repeats its lines, and the repeats are "12~1", "12~2" and so on.
  nameOf(row) {
    const name = this.#plainName(row), repeat = this.rowsByName.get(name).indexOf(row);
    return repeat ? `${name}~${repeat}` : name;
  }

  rowNamed(name) {
    const [, plain, repeat = 0] = /^(.*?)(?:~(\d+))?$/s.exec(name);
    return this.rowsByName.get(plain)?.[Number(repeat)] ?? -1;
  }

  // All stretches of the operation that `bar` is one of.
  barsOf({ lane, issuer }) {
    return this.lanes.find(({ name }) => name === lane)?.bars.filter((bar) => bar.issuer === issuer) ?? [];
  }

  // The rows that retire an operation on some path, starting with those that follow its issue.
  waitsOf(bar) {
    const rows = this.barsOf(bar).filter((each) => each.isRetired).map((each) => each.last);
    return [...rows.filter((row) => row > bar.issuer), ...rows.filter((row) => row <= bar.issuer)];
  }

  // From left to right.
  barsCrossing(row) {
    return this.lanes.flatMap(({ bars }) =>
      bars.filter((bar) => bar.first <= row && row <= bar.last).sort((one, other) => one.track - other.track));
  }

  barEndingAt(row) {
    const bars = this.barsCrossing(row);
    return bars.find((bar) => bar.issuer === row) ?? bars.findLast((bar) => bar.isRetired && bar.last === row);
  }
}

const isSameOperation = (one, other) => one.lane === other?.lane && one.issuer === other.issuer;
