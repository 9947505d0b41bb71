// All that the page shows follows from `state`, which is also the part of its address after the "#".
//
//   search, risk, severity, rule, kernel   the filters
//   finding, stop                          the chosen finding, and one of its `stopsOf`
//   code                                   the kernel on show, if no finding is chosen
//   at                                     the row of the cursor, by `Code.nameOf`, unless it is at the finding
//   pin                                    the pinned operation, as "lane@row"
//   find                                   the text to find in the code

const FILTERS = ["search", "risk", "severity", "rule", "kernel"];
const STATE_KEYS = [...FILTERS, "finding", "stop", "code", "at", "pin", "find"];
const ADDRESS_DELAY = 150; // ms. Browsers refuse more than about 10 changes of address a second.

let state = {}, addressTimer = 0;

const only = (keys, from) => Object.fromEntries(keys.filter((key) => from[key]).map((key) => [key, from[key]]));
const hashOf = (of) => `#${new URLSearchParams(only(STATE_KEYS, of))}`;
const stateOf = (hash) => only(STATE_KEYS, Object.fromEntries(new URLSearchParams(hash.slice(1))));

// The state that shows a finding, or one of its stops, under the present filters.
function stateAt(finding, stop) {
  const isElsewhere = stop && stop !== finding.steps.at(-1);
  return { ...only(FILTERS, state), finding: finding.id, stop: isElsewhere ? `${stopsOf(finding).indexOf(stop)}` : "" };
}

const link = (to, className, ...children) => Object.assign(element("a", className, ...children), { href: hashOf(to) });

// A line of the descriptor has no row to go to.
const stopLink = (finding, stop, className, text) =>
  (stop.row < 0 ? element("span", className, text) : link(stateAt(finding, stop), className, text));

// The entry also keeps how far both panes are scrolled, for Back and for a reload.
function writeAddress() {
  clearTimeout(addressTimer);
  addressTimer = 0;
  const { scrollTop, scrollLeft } = byId("scroller");
  history.replaceState({ code: [scrollLeft, scrollTop], list: listPosition() }, "", hashOf(state));
}

function writeAddressSoon() {
  addressTimer ||= setTimeout(writeAddress, ADDRESS_DELAY);
}

// A jump, which Back undoes.
function go(to) {
  const before = hashOf(state);
  writeAddress();
  show(to);
  if (hashOf(state) !== before) history.pushState(null, "", hashOf(state));
  writeAddressSoon();
}

// A small step, which gets no entry of its own in the history.
function adjust(changes) {
  show({ ...state, ...changes });
  writeAddressSoon();
}

function followAddress() {
  const saved = history.state;
  show(stateOf(location.hash));
  if (saved) {
    byId("scroller").scrollTo(...saved.code);
    restoreListPosition(saved.list);
    drawCode();
  }
  writeAddress();
}
