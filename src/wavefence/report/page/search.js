// Finding text in the code, and going to a line, an address or a label.

const REGISTERS = /\b([vsa])(?:(\d+)\b|\[(\d+)(?::(\d+))?\])/gi;
const LONGEST_INSTRUCTION = 20; // bytes

// The stretches of `text` that match. A register's name matches just that register, in any tuple that holds it.
function matchesIn(text, wanted) {
  const [, file, number] = /^([vsa])(\d+)$/.exec(wanted) ?? [], found = [];
  if (file) {
    return [...text.matchAll(REGISTERS)]
      .filter(([, own, single, first = single, last = first]) => own.toLowerCase() === file && +first <= +number && +number <= +last)
      .map((match) => [match.index, match.index + match[0].length]);
  }
  const lower = text.toLowerCase();
  for (let at = lower.indexOf(wanted); wanted && at >= 0; at = lower.indexOf(wanted, at + wanted.length)) found.push([at, at + wanted.length]);
  return found;
}

const textToFind = () => (state.find ?? "").trim().toLowerCase();

function withMatchesMarked(text) {
  const parts = [];
  let done = 0;
  for (const [start, end] of matchesIn(text, textToFind())) {
    parts.push(text.slice(done, start), element("mark", "", text.slice(start, end)));
    done = end;
  }
  return [...parts, text.slice(done)];
}

function matchingRows() {
  const { code } = view, wanted = textToFind();
  if (code.search?.wanted !== wanted) {
    const matches = code.texts.map((text) => matchesIn(text, wanted).length > 0);
    code.search = { wanted, rows: [...code.textNumbers.keys()].filter((row) => matches[code.textNumbers[row]]) };
  }
  return code.search.rows;
}

function showMatches() {
  const rows = textToFind() ? matchingRows() : null, index = rows?.indexOf(view.row);
  if (byId("find").value !== (state.find ?? "")) byId("find").value = state.find ?? "";
  byId("matches").value = rows ? `${index >= 0 ? `${numeral(index + 1)} of ` : ""}${numeral(rows.length)}` : "";
  byId("find-previous").disabled = byId("find-next").disabled = !rows?.length;
}

// `step` is 1 for the next, -1 for the previous, and 0 to stay if the cursor is on one.
function moveToMatch(step) {
  const rows = matchingRows();
  const row = step < 0 ? rows.findLast((each) => each < view.row) ?? rows.at(-1) : rows.find((each) => each >= view.row + step) ?? rows[0];
  if (row !== undefined) adjust(stateAtRow(row));
}

// The instruction that holds an address, or the first at or after a line. Addresses need no "0x".
function rowNear(code, wanted) {
  const isBinary = code.places.some((place) => place.startsWith("0x"));
  if (!(isBinary ? /^(0x)?[\da-f]+$/i : /^\d+$/).test(wanted)) return -1;
  const number = parseInt(wanted, isBinary ? 16 : 10), numbers = code.places.map((place) => (place ? Number(place) : NaN));
  const below = numbers.reduce((best, each) => (each <= number ? Math.max(best, each) : best), -Infinity);
  const above = numbers.reduce((best, each) => (each >= number ? Math.min(best, each) : best), Infinity);
  if (below === -Infinity || above === Infinity || (isBinary && number - below >= LONGEST_INSTRUCTION)) return -1;
  return numbers.indexOf(isBinary ? below : above);
}

// It looks in this kernel, and then in the others of its file. Returns whether there is such a place.
function goToPlace(text) {
  const here = view.code.kernel, name = baseName(here.file), typed = text.trim().replace(/:$/, "");
  const wanted = typed.includes(`${name}:`) ? typed.split(`${name}:`).at(-1) : typed;
  const candidates = [here, ...kernels.filter((kernel) => kernel !== here && kernel.file === here.file)];
  for (const rowIn of [(code) => code.rowNamed(wanted), (code) => rowNear(code, wanted)]) {
    for (const kernel of candidates) {
      const code = kernel === here ? view.code : new Code(kernel), row = rowIn(code);
      if (row < 0) continue;
      const elsewhere = { ...only([...FILTERS, "find"], state), kernel: state.kernel && kernel.id, code: kernel.id };
      go({ ...(kernel === here ? state : elsewhere), at: code.nameOf(row) });
      return true;
    }
  }
  return false;
}
