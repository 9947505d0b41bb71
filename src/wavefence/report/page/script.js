"use strict";
// Only the rows in view exist as elements, so the size of a kernel does not matter.

const ROW_HEIGHT = 18, SPARE_ROWS = 12, FINDINGS_PER_PAGE = 200;
const WIDEST_TRACK = 10, LANE_MARGIN = 9, NARROWEST_LANE = 74, ROOM_FOR_LANES = 400, LANE_COLOURS = 5;
const SEVERITIES = ["error", "warning", "note"];

const byId = (id) => document.getElementById(id);
const dataOf = (selector) => [...document.querySelectorAll(selector)].map((each) => JSON.parse(each.textContent));

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function shape(tag, attributes, ...children) {
  const made = document.createElementNS(byId("lanes").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const kernels = dataOf("script.kernel").map((kernel, index) => ({ ...kernel, index }));
const findings = kernels.flatMap((kernel) => kernel.findings.map((finding) => Object.assign(finding, { kernel })));
findings.sort((one, other) => SEVERITIES.indexOf(one.severity) - SEVERITIES.indexOf(other.severity));
findings.forEach((finding, index) => Object.assign(finding, { index, row: finding.steps.at(-1).row }));
const view = { kernel: null, code: null, lanes: [], width: 0, faults: new Map(), finding: null, row: -1, listed: 0 };

// The code and its lanes

function layOutLanes(lanes) {
  const room = ROOM_FOR_LANES / Object.keys(lanes).length;
  view.width = 0;
  view.lanes = Object.entries(lanes).map(([name, rows], index) => {
    const bars = rows.map(([first, last, track, issuer, isIssued, isRetired]) =>
      ({ first, last, track, issuer, isIssued, isRetired }));
    const tracks = bars.reduce((most, bar) => Math.max(most, bar.track + 1), 1);
    const pitch = Math.min(WIDEST_TRACK, Math.max(room - 2 * LANE_MARGIN, 128) / tracks);
    const width = Math.max(Math.ceil(tracks * pitch) + 2 * LANE_MARGIN, NARROWEST_LANE);
    view.width += width;
    return { name, bars, pitch, width, left: view.width - width, colour: `var(--lane-${index % LANE_COLOURS})` };
  });
  byId("lane-names").replaceChildren(...view.lanes.map((lane) => {
    const name = element("span", "", lane.name);
    Object.assign(name.style, { width: `${lane.width}px`, color: lane.colour });
    return name;
  }));
}

function showKernel(kernel) {
  if (view.kernel === kernel) return;
  const [code] = dataOf(`#code-${kernel.index}`);
  view.kernel = kernel;
  view.code = code ?? { texts: ["This code was left out to keep the page small."], rows: [0], places: [""], lanes: {} };
  layOutLanes(view.code.lanes);
  const widest = view.code.places.reduce((most, place) => Math.max(most, place.length), 3);
  byId("rows").style.setProperty("--place-width", `${widest + 1}ch`);
  byId("kernel-name").replaceChildren(kernel.name, element("span", "remark", `${kernel.gpu}, ${kernel.file}`));
  byId("sheet").style.height = `${view.code.rows.length * ROW_HEIGHT}px`;
  byId("scroller").scrollTop = 0;
}

const textAt = (row) => view.code.texts[view.code.rows[row]];

function rowElement(row) {
  const place = view.code.places[row], text = textAt(row), fault = view.faults.get(row);
  const step = view.finding?.steps.find((each) => each.row === row && each.remark);
  const line = element("div", "row", element("span", "place", place), place ? `  ${text}` : text);
  line.dataset.row = row;
  line.style.paddingLeft = `${view.width}px`;
  line.classList.toggle("label", !place);
  line.classList.toggle("wait", /^s_wait/i.test(text));
  line.classList.toggle("related", Boolean(step));
  line.classList.toggle("target", row === view.row);
  if (fault) Object.assign(line, { title: fault.message }).classList.add("faulty", fault.severity);
  if (fault || step) line.append(element("span", "remark", fault ? `${fault.severity}: ${fault.rule}` : step.remark));
  return line;
}

function barShape(bar, lane, top) {
  const x = lane.left + LANE_MARGIN + (bar.track + 0.5) * lane.pitch, size = Math.max(lane.pitch * 0.36, 1.5);
  const start = (bar.first - top + (bar.isIssued ? 0.5 : 0.35)) * ROW_HEIGHT;
  const end = (bar.last - top + (bar.isRetired ? 0.5 : 0.7)) * ROW_HEIGHT;
  const arrow = (y) => shape("path", { class: "hollow", d: `M${x - size} ${y - size}h${2 * size}l${-size} ${2 * size}z` });
  const { places } = view.code;
  const fate = bar.isRetired ? `retired at ${places[bar.last]}: ${textAt(bar.last)}` : "still in flight at the end of this bar";
  const isBlamed = view.finding?.steps.length > 1 && view.finding.steps[0].row === bar.issuer;
  const made = shape(
    "g",
    { class: `bar ${isBlamed ? `blamed ${view.finding.severity}` : ""}`, "stroke-width": Math.min(2.5, lane.pitch * 0.5) },
    shape("title", {}, `${places[bar.issuer]}: ${textAt(bar.issuer)}\n${fate}`),
    shape("path", { d: `M${x} ${start}V${end}` }),
    bar.isIssued ? shape("circle", { cx: x, cy: start, r: size, stroke: "none" }) : arrow(start),
    bar.isRetired ? shape("path", { d: `M${x - size - 1} ${end}h${2 * size + 2}` }) : arrow(end),
  );
  made.style.color = lane.colour;
  return Object.assign(made, { ends: [bar.issuer, bar.isRetired ? bar.last : -1] });
}

// Operations that no counter could hold lie on one track, where one of each length is enough.
function barsInView(lane, top, bottom) {
  const distinct = new Map();
  for (const bar of lane.bars) {
    if (bar.last >= top && bar.first < bottom) distinct.set(`${bar.track} ${Math.max(bar.first, top)}`, bar);
  }
  return [...distinct.values()];
}

function draw() {
  if (!view.code) return;
  const { scrollTop, clientHeight } = byId("scroller");
  const top = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
  const bottom = Math.min(Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS, view.code.rows.length);
  const height = (bottom - top) * ROW_HEIGHT;
  byId("rows").replaceChildren(...Array.from({ length: bottom - top }, (_, offset) => rowElement(top + offset)));
  byId("rows").style.top = `${top * ROW_HEIGHT}px`;
  Object.assign(byId("lanes").style, { top: `${top * ROW_HEIGHT}px`, width: `${view.width}px`, height: `${height}px` });
  byId("lanes").classList.remove("following");
  byId("lanes").replaceChildren(...view.lanes.flatMap((lane) => [
    shape("path", { class: "edge", d: `M${lane.left + lane.width - 0.5} 0V${height}` }),
    ...barsInView(lane, top, bottom).map((bar) => barShape(bar, lane, top)),
  ]));
}

// Light up the bar under the pointer, or those that start or end at the row under it, with their rows.
function follow(target) {
  const row = Number(target?.closest(".row")?.dataset.row), pointed = target?.closest(".bar");
  const rows = new Set();
  for (const bar of byId("lanes").querySelectorAll(".bar")) {
    if (bar.classList.toggle("lit", bar === pointed || bar.ends.includes(row))) bar.ends.forEach((end) => rows.add(end));
  }
  byId("lanes").classList.toggle("following", rows.size > 0);
  for (const line of byId("rows").children) line.classList.toggle("lit", rows.has(Number(line.dataset.row)));
}

// The related rows are brought into view with it, if they all fit.
function scrollToRow(row, related = []) {
  const scroller = byId("scroller"), rows = [row, ...related.filter((each) => each >= 0)];
  const fit = (Math.max(...rows) - Math.min(...rows) + 3) * ROW_HEIGHT < scroller.clientHeight;
  const top = (fit ? Math.min(...rows) : row) * ROW_HEIGHT, bottom = ((fit ? Math.max(...rows) : row) + 2) * ROW_HEIGHT;
  view.row = row;
  if (top < scroller.scrollTop || bottom > scroller.scrollTop + scroller.clientHeight) {
    scroller.scrollTop = (top + bottom - scroller.clientHeight) / 2;
  }
  draw();
}

// The findings

function passesFilters(finding) {
  const kernel = byId("kernel-filter").value, rule = byId("rule-filter").value;
  return (!kernel || finding.kernel.index === Number(kernel)) && (!rule || finding.rule === rule);
}

function link(finding, row, className, ...children) {
  return Object.assign(element("a", className, ...children), { href: `#finding-${finding.index}-row-${row}` });
}

function findingElement(finding) {
  const card = element(
    "article", finding.severity,
    element("span", "rule", finding.rule), element("span", "severity", finding.severity), " ",
    Object.assign(link(finding, finding.row, "place", finding.shortPlace), { title: finding.place }),
    element("p", "", finding.message),
  );
  card.dataset.finding = finding.index;
  for (const step of finding.steps) {
    card.append(link(finding, step.row, "step", `${step.place} ${step.text}`), element("div", "remark", step.remark));
  }
  if (finding.path.length) {
    const last = finding.steps.at(-1), entered = finding.path.at(-1).place === last.place;
    const stops = [finding.steps[0], ...finding.path.slice(0, entered ? -1 : undefined), last];
    const links = stops.flatMap(({ row, place }) => [" \u2192 ", link(finding, row, "", place)]);
    card.append(element("p", "remark", "path: ", ...links.slice(1)));
  }
  card.append(...finding.calls.map((call) => element("p", "remark", `expanded from ${call}`)));
  if (finding.fix) card.append(element("p", "fix", `fix: ${finding.fix}`));
  return card;
}

function listFindings(count) {
  const wanted = findings.filter(passesFilters), gaps = dataOf("script.gap");
  const gapCards = gaps.slice(0, count).map((gap) => element(
    "article", "unchecked", element("span", "severity", "not fully checked "), gap.place, element("p", "", gap.reason)));
  const cards = [...wanted.slice(0, count).map(findingElement), ...gapCards];
  const left = wanted.length + gaps.length - cards.length;
  view.listed = count;
  byId("findings").replaceChildren(...(cards.length ? cards : [element("p", "empty", findings.length ? "No findings match." : "No findings.")]));
  Object.assign(byId("more"), { hidden: !left, textContent: `Show more (${left} left)` });
}

function choose(kernel, finding, row) {
  showKernel(kernel);
  view.finding = finding;
  view.faults = new Map();
  for (const each of [finding, ...findings]) { // on each row the chosen one, or else the worst
    if (each?.kernel === kernel && passesFilters(each) && !view.faults.has(each.row)) view.faults.set(each.row, each);
  }
  for (const card of byId("findings").children) card.classList.toggle("chosen", card.dataset.finding === `${finding?.index}`);
  scrollToRow(row, finding?.steps.map((step) => step.row));
}

function followLink(hash) {
  const [, index, row] = /^#finding-(\d+)-row-(\d+)$/.exec(hash) ?? [];
  if (findings[index]) choose(findings[index].kernel, findings[index], Number(row));
}

function applyFilters() {
  const first = findings.find(passesFilters), kernel = first?.kernel ?? kernels[Number(byId("kernel-filter").value)];
  listFindings(FINDINGS_PER_PAGE);
  if (kernel) choose(kernel, first, first?.row ?? -1);
}

function fillFilters() {
  const hasSeveralFiles = kernels.some((kernel) => kernel.file !== kernels[0].file), rules = new Map();
  for (const { name, file, index, findings: own } of kernels) {
    byId("kernel-filter").add(new Option(`${hasSeveralFiles ? `${file}: ` : ""}${name} (${own.length})`, index));
  }
  for (const { rule } of findings) rules.set(rule, (rules.get(rule) ?? 0) + 1);
  for (const [rule, count] of [...rules].sort()) byId("rule-filter").add(new Option(`${rule} (${count})`, rule));
}

byId("summary").textContent = dataOf("#totals")[0];
fillFilters();
applyFilters();
followLink(location.hash);
addEventListener("hashchange", () => followLink(location.hash));
addEventListener("resize", draw);
byId("findings").addEventListener("click", ({ target }) =>
  followLink((target.closest("a") ?? target.closest("article")?.querySelector("a"))?.hash));
byId("kernel-filter").addEventListener("change", applyFilters);
byId("rule-filter").addEventListener("change", applyFilters);
byId("more").addEventListener("click", () => listFindings(view.listed + FINDINGS_PER_PAGE));
byId("scroller").addEventListener("scroll", draw);
byId("sheet").addEventListener("mouseover", ({ target }) => follow(target));
byId("sheet").addEventListener("mouseleave", () => follow(null));
byId("lanes").addEventListener("click", ({ target }) => target.closest(".bar") && scrollToRow(target.closest(".bar").ends[0]));
