// The code and its lanes. Only the rows in view exist as elements, so the size of a kernel does not matter.

const ROW_HEIGHT = 18, SPARE_ROWS = 12, MOST_WAITS = 2;
const WIDEST_TRACK = 10, LANE_MARGIN = 6, LANE_NAME_WIDTH = 74, LANE_COLOURS = 5;
const LANES_SHARE = 0.32; // of the pane's width, unless a lane is widened

// `drawn` says what the elements in the pane were built from.
const sheet = { code: null, lanes: [], width: 0, widened: new Set(), drawn: [], pointed: null };

function layOutLanes() {
  const lanes = sheet.code.lanes.map((lane, index) => {
    const tracks = lane.bars.reduce((most, bar) => Math.max(most, bar.track + 1), 1);
    const wanted = Math.max(tracks * WIDEST_TRACK + 2 * LANE_MARGIN, LANE_NAME_WIDTH);
    return { ...lane, tracks, wanted, colour: `var(--lane-${index % LANE_COLOURS})` };
  });
  let room = byId("scroller").clientWidth * LANES_SHARE;
  lanes.toSorted((one, other) => one.wanted - other.wanted).forEach((lane, index) => {
    const share = Math.max(Math.min(lane.wanted, Math.floor(room / (lanes.length - index))), 3 * LANE_MARGIN);
    room -= share;
    lane.isSqueezed = share < lane.wanted;
    lane.width = sheet.widened.has(lane.name) ? lane.wanted : share;
    lane.pitch = Math.min(WIDEST_TRACK, (lane.width - 2 * LANE_MARGIN) / lane.tracks);
  });
  sheet.width = 0;
  for (const lane of lanes) {
    lane.left = sheet.width;
    sheet.width += lane.width;
  }
  sheet.lanes = lanes;
  byId("scroller").style.setProperty("--lanes-width", `${sheet.width}px`);
  byId("lane-names").replaceChildren(...lanes.map(laneName));
}

function laneName(lane, index) {
  const text = lane.width < LANE_NAME_WIDTH ? lane.name.replace("cnt", "") : lane.name;
  const made = !lane.isSqueezed ? element("span", "", text) : button("", text, () => {
    if (!sheet.widened.delete(lane.name)) sheet.widened.add(lane.name);
    layOutLanes();
    drawCode();
    byId("lane-names").children[index].focus();
  });
  Object.assign(made.style, { width: `${lane.width}px`, color: lane.colour });
  return titled(made, lane.isSqueezed ? `${lane.name}: click to widen or narrow it` : lane.name);
}

function showCode(code) {
  if (sheet.code === code) return;
  const { name, symbol, gpu, file } = code.kernel, longest = (texts) => texts.reduce((most, text) => Math.max(most, text.length), 3);
  sheet.code = code;
  byId("kernel-name").replaceChildren(element("span", "", name), element("span", "remark", `${gpu}, ${baseName(file)}`));
  byId("kernel-name").title = [...new Set([name, symbol]), `${gpu}, ${file}`].join("\n");
  byId("scroller").style.setProperty("--place-width", `${longest(code.places) + 1}ch`);
  byId("scroller").style.setProperty("--text-width", `${longest(code.texts) + 6}ch`);
  byId("sheet").style.height = `${code.length * ROW_HEIGHT}px`;
  layOutLanes();
  byId("scroller").scrollTo(0, 0);
}

function rowElement(row, faults) {
  const place = view.code.places[row], text = view.code.text(row);
  const stop = view.finding && stopsOf(view.finding).find((each) => each.row === row && (each.remark || each.phases));
  const line = element("div", "row", element("span", "place", place), place ? "  " : "", ...withMatchesMarked(text));
  line.dataset.row = row;
  line.classList.toggle("label", !place);
  line.classList.toggle("wait", /^s_wait/i.test(text));
  line.classList.toggle("related", Boolean(stop));
  if (faults.length) line.classList.add("faulty", (faults.includes(view.finding) ? view.finding : faults[0]).severity);
  line.append(...faults.map((fault) =>
    titled(link(stateAt(fault), `remark ${fault.severity}`, `${fault.severity}: ${fault.rule}`), fault.message)));
  if (stop?.remark) line.append(element("span", "remark", stop.remark));
  return line;
}

const trackCentre = (lane, track) => lane.left + LANE_MARGIN + (track + 0.5) * lane.pitch;

function barShape(bar, lane, top) {
  const x = trackCentre(lane, bar.track), size = Math.max(lane.pitch * 0.36, 1.5);
  const start = (bar.first - top + (bar.isIssued ? 0.5 : 0.35)) * ROW_HEIGHT;
  const end = (bar.last - top + (bar.isRetired ? 0.5 : 0.7)) * ROW_HEIGHT;
  const arrow = (y) => shape("path", { class: "hollow", d: `M${x - size} ${y - size}h${2 * size}l${-size} ${2 * size}z` });
  const isBlamed = view.finding?.steps.length > 1 && view.finding.steps[0].row === bar.issuer;
  const made = shape(
    "g",
    { class: `bar ${isBlamed ? `blamed ${view.finding.severity}` : ""}`, "stroke-width": Math.min(2.5, lane.pitch * 0.5) },
    shape("path", { d: `M${x} ${start}V${end}` }),
    bar.isIssued ? shape("circle", { cx: x, cy: start, r: size, stroke: "none" }) : arrow(start),
    bar.isRetired ? shape("path", { d: `M${x - size - 1} ${end}h${2 * size + 2}` }) : arrow(end),
  );
  made.style.color = lane.colour;
  return Object.assign(made, { bar });
}

// Operations that no counter could hold lie on one track, where one of each length is enough.
function barsInView(lane, top, bottom) {
  const distinct = new Map();
  for (const bar of lane.bars) {
    if (bar.last < top || bar.first >= bottom) continue;
    distinct.set(`${bar.track} ${Math.max(bar.first, top)} ${isSameOperation(bar, view.pin)}`, bar);
  }
  return [...distinct.values()];
}

// Elements are kept while they can be, so that a click or a selection of text outlives a move of the cursor.
function drawCode() {
  if (!view.code) return;
  const { scrollTop, clientHeight } = byId("scroller");
  const top = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
  const bottom = Math.min(Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS, view.code.length);
  const height = (bottom - top) * ROW_HEIGHT, inputs = [top, bottom, sheet.lanes, view.finding, list.findings, state.find];
  if (inputs.some((input, index) => input !== sheet.drawn[index])) {
    sheet.drawn = inputs;
    fill(byId("rows"), Array.from({ length: bottom - top }, (_, offset) => rowElement(top + offset, view.faults.get(top + offset) ?? [])));
    byId("rows").style.top = `${top * ROW_HEIGHT}px`;
  }
  Object.assign(byId("lanes").style, { top: `${top * ROW_HEIGHT}px`, width: `${sheet.width}px`, height: `${height}px` });
  fill(byId("lanes"), sheet.lanes.flatMap((lane) => [
    shape("path", { class: "edge", d: `M${lane.left + lane.width - 0.5} 0V${height}` }),
    ...barsInView(lane, top, bottom).map((bar) => barShape(bar, lane, top)),
  ]));
  light();
}

// The row under the pointer, and the nearest bar of the lane under it: a whole lane is a target.
function pointedAt({ clientX, clientY }) {
  const frame = byId("sheet").getBoundingClientRect(), x = clientX - frame.left;
  const row = Math.floor((clientY - frame.top) / ROW_HEIGHT), lane = sheet.lanes.find((each) => x < each.left + each.width);
  const distance = (bar) => Math.abs(trackCentre(lane, bar.track) - x);
  const crossing = lane?.bars.filter((bar) => bar.first <= row && row <= bar.last) ?? [];
  return { row, bar: crossing.reduce((best, bar) => (best && distance(best) < distance(bar) ? best : bar), null) };
}

// Lights the pinned operation, and the one under the pointer or those that start or end at the row under it.
function light() {
  const rows = new Set(), { row, bar: pointed } = sheet.pointed ?? {};
  for (const { bar, classList } of byId("lanes").querySelectorAll(".bar")) {
    const isPointed = pointed ? isSameOperation(bar, pointed) : bar.issuer === row || (bar.isRetired && bar.last === row);
    const isPinned = classList.toggle("pinned", isSameOperation(bar, view.pin));
    if (classList.toggle("lit", isPinned || isPointed)) rows.add(bar.issuer).add(bar.isRetired ? bar.last : -1);
  }
  byId("lanes").classList.toggle("following", rows.size > 0);
  for (const { classList, dataset } of byId("rows").children) {
    classList.toggle("lit", rows.has(Number(dataset.row)));
    classList.toggle("target", Number(dataset.row) === view.row);
  }
}

function point(event) {
  sheet.pointed = event && pointedAt(event);
  const bar = sheet.pointed?.bar;
  byId("sheet").classList.toggle("on-bar", Boolean(bar));
  byId("sheet").title = bar ? `${view.code.places[bar.issuer]}: ${view.code.text(bar.issuer)}` : "";
  light();
}

const rowsInView = () => Math.floor((byId("scroller").clientHeight - byId("lane-names").offsetHeight) / ROW_HEIGHT);

// The related rows are brought into view with it, if they all fit. A row just out of view is scrolled to the edge.
function scrollToRow(row, related) {
  const scroller = byId("scroller"), size = rowsInView(), rows = [row, ...related.filter((each) => each >= 0)];
  const fit = Math.max(...rows) - Math.min(...rows) < size;
  const first = fit ? Math.min(...rows) : row, end = (fit ? Math.max(...rows) : row) + 1, top = scroller.scrollTop / ROW_HEIGHT;
  const beyond = first < top ? first - top : Math.max(end - top - size, 0);
  const isNear = !related.length && Math.abs(beyond) <= 1;
  if (beyond) scroller.scrollTop = (isNear ? top + beyond : Math.floor((first + end - size + 1) / 2)) * ROW_HEIGHT;
}

const pinOf = (bar) => (bar ? `${bar.lane}@${view.code.nameOf(bar.issuer)}` : "");
const stateAtRow = (row) => ({ ...state, at: view.code.nameOf(row) });

function showPinned() {
  const { pin, code } = view;
  byId("legend").hidden = Boolean(pin);
  if (!pin) return byId("pinned").replaceChildren();
  const rowLink = (row) => link(stateAtRow(row), "", element("b", "", code.places[row]), element("span", "", ` ${code.text(row)}`));
  const waits = code.waitsOf(pin), next = waits[(waits.indexOf(view.row) + 1) % waits.length];
  const ends = waits.length > MOST_WAITS ? [`${waits.length} waits, next`, rowLink(next)]
    : waits.length ? ["retired", ...joined(waits.map(rowLink), "or")] : ["no wait retires it"];
  byId("pinned").replaceChildren(
    element("b", "lane", pin.lane), "issued", rowLink(pin.issuer), ...ends,
    button("", "Unpin", () => { adjust({ pin: "" }); byId("scroller").focus(); }));
}
