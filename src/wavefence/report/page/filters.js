// The filters. Each count is what choosing that entry would list, given the other filters.

const MENUS = {
  risk: { all: "Any risk", entries: RISKS.map((risk) => [risk, `${risk} risk`]), valueIn: (finding) => finding.risk },
  severity: { all: "Any severity", entries: SEVERITIES.map((each) => [each, each]), valueIn: (finding) => finding.severity },
  rule: {
    all: "All rules",
    entries: [...new Set(findings.map(({ rule }) => rule))].sort().map((rule) => [rule, rule]),
    valueIn: (finding) => finding.rule,
  },
  kernel: { all: "All kernels", entries: kernelEntries(), valueIn: (finding) => finding.kernel.id },
};

function kernelEntries() {
  const hasSeveralFiles = kernels.some((kernel) => kernel.file !== kernels[0].file);
  return kernels.map(({ id, name, file }) => [id, hasSeveralFiles ? `${name}, ${file}` : name]);
}

function searchText(finding) {
  const { rule, group, file, message, fix, source, steps, kernel } = finding;
  const stepTexts = steps.flatMap((step) => [step.text, step.source]);
  finding.searchText ??= [rule, group, `${file}:${steps.at(-1).place}`, message, fix, ...source, ...stepTexts, kernel.name, kernel.symbol, kernel.gpu]
    .join("\n").toLowerCase();
  return finding.searchText;
}

// `except` names a menu to leave out.
function passes(finding, filters, except) {
  for (const name in MENUS) {
    if (filters[name] && name !== except && MENUS[name].valueIn(finding) !== filters[name]) return false;
  }
  return !filters.search || filters.search.toLowerCase().split(/\s+/).every((word) => searchText(finding).includes(word));
}

const isInMenu = (name, value) => MENUS[name].entries.some(([each]) => each === value);

function showFilters() {
  for (const [name, { all, entries, valueIn }] of Object.entries(MENUS)) {
    const menu = byId(`${name}-filter`), passing = findings.filter((finding) => passes(finding, state, name));
    const byValue = groupBy(passing, valueIn), labels = [["", all], ...entries];
    if (!menu.length) fill(menu, labels.map(([value]) => new Option("", value)));
    [...menu.options].forEach((option, index) => {
      const [value, label] = labels[index], text = value ? `${label} (${numeral(byValue.get(value)?.length ?? 0)})` : label;
      if (option.textContent !== text) option.textContent = text;
    });
    menu.value = state[name] ?? "";
    menu.classList.toggle("set", Boolean(state[name]));
  }
  byId("search").value = state.search ?? "";
}
