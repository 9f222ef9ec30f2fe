// The cohort's table. The cases arrive worst first, and every sort keeps that order among equals.

const structureNames = unique(content.cases.flatMap(shown => Object.keys(shown.measures)));
const measureOf = (shown, structure, column) => shown.measures[structure]?.[column] ?? null;
const isDecidable = shown => Boolean(shown.fingerprint);

// The share of the wall above the lowest threshold, or else that of the whole surface.
function fibrosisColumn(columns) {
  return ["wall_iir_above_", "iir_above_"].map(start => columns.find(own => own.startsWith(start))).find(Boolean);
}

const SUBSETS = {
  "All cases": () => true,
  "To check": shown => shown.status === "check",
  Failed: shown => shown.status === "failed",
  Undecided: shown => isDecidable(shown) && !shown.review,
  Accepted: shown => shown.review === "accepted",
  Rejected: shown => shown.review === "rejected",
  Edited: shown => shown.edited,
};

function measureColumns(structure) {
  const known = unique(content.cases.flatMap(shown => Object.keys(shown.measures[structure] ?? {})));
  const wanted = structureNames.length > 2 ? ["volume_ml"] : ["volume_ml", "veins", fibrosisColumn(known)];
  return wanted
    .filter(Boolean)
    .map(column => ({
      title: `${structure} ${titleOf(column)}`,
      isNumber: true,
      value: shown => measureOf(shown, structure, column),
      cell: shown => formatted(column, measureOf(shown, structure, column)),
    }));
}

const rankOf = new Map(content.cases.map((shown, rank) => [shown, rank]));
const COLUMNS = [
  { title: "case", value: shown => shown.name, cell: shown => element("a", { href: addressOf(shown) }, shown.name) },
  { title: "status", value: shown => rankOf.get(shown), cell: shown => badge(shown.status) },
  {
    title: titleOf("expected_dice"),
    isNumber: true,
    value: shown => shown.expected_dice,
    cell: shown => formatted("expected_dice", shown.expected_dice),
  },
  ...structureNames.flatMap(measureColumns),
  {
    title: "flags",
    value: shown => shown.codes.join(", ").replaceAll("_", " ") || null,
    hint: shown => shown.flags.join("\n"),
  },
  { title: "edited", value: shown => shown.edited || null, cell: shown => badge("edited", shown.edited) },
  { title: "review", value: shown => shown.review || null, cell: shown => badge(shown.review) },
  { title: "comment", value: shown => shown.comment || null, hint: shown => shown.comment },
];

const sorting = { column: COLUMNS[1], direction: 1 };
const collator = new Intl.Collator(undefined, { numeric: true });
// The cases in the table's order, which the viewer's next and previous follow.
let listed = content.cases;

function inSortedOrder(first, second) {
  const [one, other] = [first, second].map(sorting.column.value);
  if (one === null || other === null) return (one === null) - (other === null);
  return sorting.direction * (typeof one === "number" ? one - other : collator.compare(one, other));
}

function isWanted(shown) {
  const text = [shown.name, shown.comment, ...shown.codes, ...shown.flags, ...shown.notes].join("\n");
  return SUBSETS[byId("subset").value](shown) && text.toLowerCase().includes(byId("search").value.toLowerCase());
}

function heading(column) {
  const button = element("button", {}, column.title);
  button.onclick = () => {
    Object.assign(sorting, { column, direction: sorting.column === column ? -sorting.direction : 1 });
    showCohort();
    byId("listing").querySelector("[aria-sort] button").focus();
  };
  const order = column === sorting.column ? { "aria-sort": sorting.direction > 0 ? "ascending" : "descending" } : {};
  return element("th", { class: column.isNumber ? "number" : "", ...order }, button);
}

function cell(column, shown) {
  const attributes = { class: column.isNumber ? "number" : "", title: column.hint?.(shown) ?? "" };
  return element("td", attributes, (column.cell ?? column.value)(shown) ?? "");
}

const firstToReview = () => (content.takesDecisions && listed.find(SUBSETS.Undecided)) || listed[0];

function showCohort() {
  listed = content.cases.filter(isWanted).sort(inSortedOrder);
  const columns = COLUMNS.filter(column => content.cases.some(shown => column.value(shown) !== null));
  const rows = listed.map(shown => element("tr", {}, ...columns.map(column => cell(column, shown))));
  byId("listing")
    .querySelector("thead")
    .replaceChildren(element("tr", {}, ...columns.map(heading)));
  byId("listing")
    .querySelector("tbody")
    .replaceChildren(...rows);
  const counts = Object.entries(SUBSETS)
    .slice(1)
    .map(([name, has]) => [content.cases.filter(has).length, name.toLowerCase()]);
  const cases = `${content.cases.length} case${content.cases.length === 1 ? "" : "s"}`;
  byId("counts").textContent = [cases, ...counts.filter(([count]) => count).map(own => own.join(" "))].join(" · ");
  byId("start").disabled = !listed.length;
  byId("start").lastChild.textContent = content.takesDecisions ? "Review" : "Step through";
}

byId("subset").append(...Object.keys(SUBSETS).map(name => element("option", {}, name)));
byId("subset").onchange = byId("search").oninput = showCohort;
