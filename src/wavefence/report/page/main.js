// From a state to the page, and from the mouse and the keys to the next state.

// What `state` names, looked up. `faults` has the listed findings of each row, the worst first.
const view = { filters: null, finding: null, code: null, row: -1, pin: null, faults: new Map() };

// A link from an earlier report may name what is gone. That is said, and nothing else takes its place unasked.
function dropWhatIsGone() {
  const notices = [];
  for (const name in MENUS) {
    if (state[name] && !isInMenu(name, state[name])) {
      notices.push(`The link's ${name} is not in this report, so that filter is off. `);
      delete state[name];
    }
  }
  if (state.code && !kernelsById.has(state.code)) {
    notices.push("The link's code is not in this report. ");
    state = only(FILTERS, state);
  }
  if (state.finding && !findingsById.has(state.finding)) {
    const [key] = state.finding.split("-"), twin = findings.find((finding) => finding.key === key);
    notices.push(...(twin
      ? ["The number of findings like the link's has changed, so it cannot be told which it is. ", link({ finding: twin.id }, "", "Show the first")]
      : ["The link's finding is not in this report. It may have been repaired."]));
    state = { ...only(FILTERS, state), code: state.kernel ?? (twin?.kernel ?? kernels[0])?.id };
  }
  byId("notice").replaceChildren(...notices);
}

// With nothing chosen, the first listed finding is shown. A chosen one is never hidden by a filter.
function chooseFinding() {
  let finding = findingsById.get(state.finding);
  if (finding && !passes(finding, state)) for (const name of FILTERS) delete state[name];
  if (!finding && !state.code) finding = findings.find((each) => passes(each, state));
  const kernel = finding?.kernel ?? kernelsById.get(state.code ?? state.kernel) ?? view.code?.kernel ?? kernels[0];
  Object.assign(state, { finding: finding?.id, code: finding ? undefined : kernel?.id });
  Object.assign(view, { finding, code: kernel && Code.of(kernel) });
}

function placeCursorAndPin() {
  const { code, finding } = view, stop = finding && (stopsOf(finding)[Number(state.stop)] ?? finding);
  const [, lane, issuer = ""] = /^(\w+)@(.*)$/s.exec(state.pin ?? "") ?? [], row = state.at ? code.rowNamed(state.at) : -1;
  if (state.at && row < 0) byId("notice").append(`This code has no instruction at ${state.at}.`);
  if (row < 0 || row === stop?.row) delete state.at;
  view.row = row >= 0 ? row : stop && !code.isLeftOut ? stop.row : -1;
  [view.pin] = code.barsOf({ lane, issuer: code.rowNamed(issuer) });
  if (!view.pin) delete state.pin;
}

function show(wanted) {
  const before = { ...view };
  state = only(STATE_KEYS, wanted);
  dropWhatIsGone();
  chooseFinding();
  view.filters = hashOf(only(FILTERS, state));
  if (view.filters !== before.filters) {
    showFilters();
    listFindings(findings.filter((finding) => passes(finding, state)));
  }
  if (view.filters !== before.filters || view.finding !== before.finding) showChosenCard();
  if (!view.code) return;
  if (view.filters !== before.filters || view.code !== before.code) {
    const listed = view.code.kernel.findings.filter((finding) => passes(finding, state)).sort(bySeverity);
    view.faults = groupBy(view.code.isLeftOut ? [] : listed, (finding) => finding.row);
  }
  placeCursorAndPin();
  showCode(view.code);
  showPinned();
  showMatches();
  if (view.row !== before.row || view.code !== before.code || view.finding !== before.finding) revealCursor();
  drawCode();
}

function revealCursor() {
  if (view.row < 0) return;
  scrollToRow(view.row, view.finding && !state.at ? view.finding.steps.map((step) => step.row) : []);
  byId("spoken").textContent = `${view.code.places[view.row]} ${view.code.text(view.row)}`;
}

// Unlike `go`, it brings the row and the card back into view even if they are chosen already.
// The text to find is kept, and so is the pin within one finding.
function goAndReveal(to) {
  const kept = to.finding && to.finding === state.finding ? ["find", "pin"] : ["find"];
  go({ ...only(kept, state), ...only(STATE_KEYS, to) });
  if (!to.at) showChosenCard();
  revealCursor();
  drawCode();
}

const filtered = (name, value) => ({ ...only([...FILTERS, "find"], state), [name]: value });

function stepThroughFindings(step) {
  const next = list.findings[view.finding ? list.findings.indexOf(view.finding) + step : 0];
  if (next) goAndReveal(stateAt(next));
}

function stepThroughGroups(step) {
  const keys = [...list.groups.keys()], next = keys[view.finding ? keys.indexOf(groupKey(view.finding)) + step : 0];
  if (next) goAndReveal(stateAt(list.groups.get(next)[0]));
}

// A marked row leads to its findings, one after the other. Any other row pins the bar that starts or ends there.
function activateRow(row) {
  const faults = view.faults.get(row), bar = view.code.barEndingAt(row);
  const isPinnedHere = view.pin && [view.pin.issuer, ...view.code.waitsOf(view.pin)].includes(row);
  if (!faults) return adjust({ ...stateAtRow(row), pin: pinOf(isPinnedHere ? view.pin : bar ?? view.pin) });
  const { scrollTop } = byId("scroller");
  goAndReveal(stateAt(faults[(faults.indexOf(view.finding) + 1) % faults.length]));
  byId("scroller").scrollTop = scrollTop;
  drawCode();
}

function clickCode(event) {
  if (event.target.closest("a") || !getSelection().isCollapsed) return;
  const { row, bar } = pointedAt(event);
  if (bar) adjust({ ...stateAtRow(row), pin: isSameOperation(bar, view.pin) ? "" : pinOf(bar) });
  else if (row >= 0 && row < view.code.length) activateRow(row);
}

function clickLink(event) {
  const inCard = getSelection().isCollapsed ? event.target.closest("article:not(.chosen)") : null;
  const anchor = event.target.closest("a") ?? inCard?.querySelector("a");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const isInCode = byId("scroller").contains(anchor) || byId("pinned").contains(anchor);
  goAndReveal(stateOf(anchor.hash));
  if (isInCode) byId("scroller").focus({ preventScroll: true });
}

const moveCursor = (row) => adjust(stateAtRow(Math.min(Math.max(row, 0), view.code.length - 1)));

// A cursor that was scrolled out of view starts again from the top of the view.
function cursorInView() {
  const top = Math.ceil(byId("scroller").scrollTop / ROW_HEIGHT);
  return view.row >= top - 1 && view.row <= top + rowsInView() ? view.row : top - 1;
}

function pinNeighbour(step) {
  const bars = view.code.barsCrossing(view.row), index = bars.findIndex((bar) => isSameOperation(bar, view.pin));
  const first = view.code.barEndingAt(view.row) ?? bars.at(step > 0 ? 0 : -1);
  if (bars.length) adjust({ pin: pinOf(index < 0 ? first : bars.at((index + step) % bars.length)) });
}

function followPinned(rowsOf) {
  const bar = view.pin ?? view.code.barEndingAt(view.row), rows = bar ? rowsOf(bar) : [];
  if (rows.length) goAndReveal({ ...stateAtRow(rows[(rows.indexOf(view.row) + 1) % rows.length]), pin: pinOf(bar) });
  byId("scroller").focus({ preventScroll: true });
}

function focusBox(id) {
  byId(id).focus();
  byId(id).select();
}

const KEYS_ANYWHERE = new Map(Object.entries({
  "n": () => stepThroughFindings(1),
  "p": () => stepThroughFindings(-1),
  "N": () => stepThroughGroups(1),
  "P": () => stepThroughGroups(-1),
  "/": () => focusBox("search"),
  "f": () => focusBox("find"),
  "g": () => focusBox("go-to"),
  "w": () => followPinned((bar) => view.code.waitsOf(bar)),
  "i": () => followPinned((bar) => [bar.issuer]),
  "?": () => byId("keys").togglePopover(),
  "Escape": () => (byId("keys").matches(":popover-open") ? byId("keys").hidePopover() : adjust({ pin: "" })),
}));

const KEYS_IN_CODE = new Map(Object.entries({
  ArrowDown: () => moveCursor(cursorInView() + 1),
  ArrowUp: () => moveCursor(cursorInView() - 1),
  PageDown: () => moveCursor(cursorInView() + rowsInView()),
  PageUp: () => moveCursor(cursorInView() - rowsInView()),
  Home: () => moveCursor(0),
  End: () => moveCursor(Infinity),
  ArrowRight: () => pinNeighbour(1),
  ArrowLeft: () => pinNeighbour(-1),
  Enter: () => view.row >= 0 && activateRow(view.row),
}));

function pressKey(event) {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && key.length > 1) || target.matches("select")) return;
  const action = target.matches("input")
    ? key === "Escape" && (() => byId("scroller").focus())
    : (target === byId("scroller") && KEYS_IN_CODE.get(key)) || KEYS_ANYWHERE.get(key);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || /^(Arrow|Page)/.test(key)) action(); // a held key must not flood the history
}

const onEnter = (id, action) => byId(id).addEventListener("keydown", (event) => event.key === "Enter" && action(event));

// Typing is one jump: the first letter makes an entry in the history, and the others change it.
function onTyping(id, stateFor, then) {
  let isTyping = false;
  byId(id).addEventListener("blur", () => { isTyping = false; });
  byId(id).addEventListener("input", ({ target }) => {
    (isTyping ? show : go)(stateFor(target.value));
    isTyping = true;
    then?.();
    writeAddressSoon();
  });
}

function listenToCode() {
  addEventListener("keydown", pressKey);
  onTyping("find", (find) => ({ ...state, find }), () => moveToMatch(0));
  onEnter("find", ({ shiftKey }) => moveToMatch(shiftKey ? -1 : 1));
  byId("find-previous").addEventListener("click", () => moveToMatch(-1));
  byId("find-next").addEventListener("click", () => moveToMatch(1));
  onEnter("go-to", (event) => {
    const { value } = event.target;
    if (!goToPlace(value)) return byId("notice").replaceChildren(`${view.code.kernel.file} has no line, address or label "${value}" in its code.`);
    event.stopPropagation();
    revealCursor();
    byId("scroller").focus();
  });
  byId("scroller").addEventListener("scroll", () => { drawCode(); writeAddressSoon(); });
  byId("sheet").addEventListener("click", clickCode);
  byId("sheet").addEventListener("mousemove", point);
  byId("sheet").addEventListener("mouseleave", () => point(null));
  addEventListener("resize", () => { layOutLanes(); drawCode(); });
}

history.scrollRestoration = "manual";
byId("summary").textContent = dataOf("#totals")[0];
byId("remarks").append(
  remarksElement("unchecked", "Not fully checked", dataOf("script.gap")),
  remarksElement("assumptions", "Assumptions used", dataOf("script.assumed")));
document.querySelector("main").hidden = !kernels.length;
followAddress();
addEventListener("popstate", followAddress);
addEventListener("click", clickLink);
byId("list").addEventListener("scroll", writeAddressSoon);
onTyping("search", (text) => filtered("search", text));
for (const name in MENUS) byId(`${name}-filter`).addEventListener("change", ({ target }) => go(filtered(name, target.value)));
if (kernels.length) listenToCode();
