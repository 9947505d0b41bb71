// The list of findings: a section for each risk, and in it one card for each group until more are asked for.

const GROUPS_PER_PAGE = 100, CARDS_PER_PAGE = 50, REMARKS_PER_PAGE = 200;

// `groups` holds the findings that pass the filters. `cardCounts` is for the groups that were opened.
const list = { findings: [], groups: new Map(), groupCount: 0, cardCounts: new Map() };

const cardOf = (id) => byId(`finding-${id}`);

function stepElements(finding, step) {
  const remark = [step.remark, step !== finding.steps.at(-1) && step.source].filter(Boolean).join(" \u00b7 ");
  return [titled(stopLink(finding, step, "step", `${step.place} ${step.text}`), step.text), element("div", "remark", remark)];
}

function pathElement(finding) {
  const last = finding.steps.at(-1), isEntered = finding.path.at(-1).place === last.place;
  const stops = [finding.steps[0], ...finding.path.slice(0, isEntered ? -1 : undefined), last];
  return element("p", "remark path", "path: ", ...joined(stops.map((stop) => stopLink(finding, stop, "", stop.place)), " \u2192 "));
}

function card(finding) {
  const { severity, kernel, source, cycles } = finding;
  const made = element(
    "article", severity, element("span", "rule", finding.rule), element("span", "severity", severity), " ",
    titled(link(stateAt(finding), "place", element("span", "", baseName(finding.file)), `:${finding.steps.at(-1).place}`), finding.file));
  made.id = `finding-${finding.id}`;
  if (kernels.length > 1) made.append(titled(element("div", "remark function", kernel.name), kernel.name));
  made.append(element("p", "", finding.message));
  made.append(...source.map((line, index) => element("p", "source", `${index ? "inlined at" : "source:"} ${line}`)));
  made.append(...finding.steps.flatMap((step) => stepElements(finding, step)));
  if (finding.race) made.append(raceElement(finding));
  if (finding.path.length) made.append(pathElement(finding));
  if (cycles !== null) made.append(element("p", "remark", `at least ${counted(cycles, "cycle")} from the producer`));
  made.append(...finding.calls.map((call) => element("p", "remark", `expanded from ${call}`)));
  if (finding.fix) made.append(element("p", "fix", `fix: ${finding.fix}`));
  return made;
}

// The button that was pressed is built anew, so the focus is handed on to keep a keyboard's place.
function showCards(key, count) {
  const before = list.cardCounts.get(key) ?? 1, members = list.groups.get(key);
  list.cardCounts.set(key, count);
  drawList();
  const first = cardOf(members[count > before ? before : 0].id);
  first.querySelector("a").focus({ preventScroll: count > before });
}

function groupElement(key, members) {
  const count = list.cardCounts.get(key) ?? 1;
  const shown = members.filter((finding, index) => index < count || finding === view.finding);
  const made = element("div", "group", ...shown.map(card)), left = members.length - shown.length;
  if (members.length === 1) return made;
  const spread = (keyOf, noun) => counted(new Set(members.map(keyOf)).size, noun);
  const where = `${spread(({ kernel }) => kernel, "kernel")} of ${spread(({ kernel }) => kernel.file, "file")}`;
  made.prepend(element("h3", "", element("b", "", `${numeral(members.length)} alike`), `: ${spread(({ cause }) => cause, "cause")} in ${where}`));
  if (left) made.append(button("more", `Show more (${numeral(left)} left)`, () => showCards(key, count + CARDS_PER_PAGE)));
  if (count > 1) made.append(button("fewer", "Show one", () => showCards(key, 1)));
  return made;
}

function showMoreGroups() {
  const [next] = [...list.groups.values()][list.groupCount];
  list.groupCount += GROUPS_PER_PAGE;
  drawList();
  cardOf(next.id).querySelector("a").focus({ preventScroll: true });
}

function drawList() {
  const all = [...list.groups], children = [];
  const shown = all.filter(([key], index) => index < list.groupCount || (view.finding && key === groupKey(view.finding)));
  for (const [risk, groups] of groupBy(shown, ([, members]) => members[0].risk)) {
    const total = list.findings.filter((finding) => finding.risk === risk).length;
    const groupTotal = all.filter(([, members]) => members[0].risk === risk).length;
    const size = element("span", "remark", `${counted(total, "finding")} in ${counted(groupTotal, "group")}`);
    children.push(element("section", risk, element("h2", "", `${risk} risk `, size), ...groups.map((each) => groupElement(...each))));
  }
  if (shown.length < all.length) children.push(button("more-groups", `Show more groups (${numeral(all.length - shown.length)} left)`, showMoreGroups));
  if (!findings.length) children.push(element("p", "empty", "No findings."));
  else if (!all.length) children.push(element("p", "empty", "No findings match. ", link({}, "", "Clear the filters")));
  fill(byId("findings"), children);
  markChosenCard();
}

function listFindings(passing) {
  Object.assign(list, { findings: passing, groups: groupBy(passing, groupKey), groupCount: GROUPS_PER_PAGE, cardCounts: new Map() });
  drawList();
  byId("list").scrollTop = 0;
}

function markChosenCard() {
  byId("findings").querySelector(".chosen")?.classList.remove("chosen");
  if (view.finding) cardOf(view.finding.id).classList.add("chosen");
}

// A card is not moved while a link in it has the focus: that would pull it from under the pointer.
function showChosenCard() {
  if (view.finding && !cardOf(view.finding.id)) drawList();
  markChosenCard();
  const chosen = view.finding && cardOf(view.finding.id), pane = byId("list");
  if (!chosen) return;
  const box = chosen.getBoundingClientRect(), frame = pane.getBoundingClientRect();
  if (chosen.contains(document.activeElement) && box.bottom > frame.top && box.top < frame.bottom) return;
  const above = box.top - parseFloat(getComputedStyle(chosen).scrollMarginTop) - frame.top;
  pane.scrollTop += above < 0 ? above : Math.min(above, Math.max(box.bottom + 10 - frame.bottom, 0));
}

// Measured from the chosen card, since other cards come and go.
function listPosition() {
  return view.finding ? cardOf(view.finding.id).getBoundingClientRect().top - byId("list").getBoundingClientRect().top : 0;
}

function restoreListPosition(position) {
  byId("list").scrollTop += listPosition() - position;
}

// For what no filter hides, such as code that was not checked.
function remarksElement(className, title, remarks) {
  const made = element("details", className, element("summary", "", `${title} (${numeral(remarks.length)})`));
  const more = button("more", "Show more", () => addPage());
  let count = 0;
  function addPage() {
    more.before(...remarks.slice(count, count += REMARKS_PER_PAGE).map(({ place, text }) =>
      element("p", "", element("b", "", place), ` ${text}`)));
    more.hidden = count >= remarks.length;
  }
  made.append(more);
  addPage();
  return Object.assign(made, { open: remarks.length <= 2 || !findings.length, hidden: !remarks.length });
}
