// The page's address says which case is open, and the keys work its buttons.

const RADIANS_A_KEY = Math.PI / 12;

function show(shown) {
  saveComment();
  const left = view.shown;
  byId("cohort").hidden = Boolean(shown);
  byId("viewer").hidden = !shown;
  if (shown) return showCase(shown);
  Object.assign(view, { shown: null, scene: null, isSeen: false });
  showCohort();
  byId("listing").querySelectorAll("a")[listed.indexOf(left)]?.focus();
}

// With no case, it goes to the cohort. The page changes at once, so that the next key acts on the new case.
function go(shown) {
  show(shown);
  location.hash = shown ? addressOf(shown) : "";
}

function followAddress() {
  // Browsers differ in what they escape in an address.
  const shown = content.cases.find(own => own.name === new URLSearchParams(`=${location.hash.slice(1)}`).get(""));
  if (shown !== (view.shown ?? undefined)) show(shown);
}

const press = id => () => byId(id).click();
const CASE_KEYS = {
  arrowright: press("next"),
  n: press("next"),
  j: press("next"),
  arrowleft: press("previous"),
  p: press("previous"),
  k: press("previous"),
  escape: press("back"),
  o: press("overlay"),
  m: press("colouring"),
  arrowup: () => scroll(1),
  arrowdown: () => scroll(-1),
  pageup: () => scroll(5),
  pagedown: () => scroll(-5),
  1: () => pickPlane(0),
  2: () => pickPlane(1),
  3: () => pickPlane(2),
};
const DECISION_KEYS = { a: press("accept"), r: press("reject"), u: press("undo"), c: () => byId("comment").focus() };
const TURNS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

function actionOf(event) {
  const name = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return null;
  if (!view.shown) return name === "enter" && !event.target.closest("a, button, select") && press("start");
  if (event.target === byId("comment")) return ["enter", "escape"].includes(name) && (() => event.target.blur());
  if (event.shiftKey && name in TURNS) return () => turnSurface(...TURNS[name].map(step => step * RADIANS_A_KEY));
  // A key that is held down must not decide on cases that nobody has seen.
  return CASE_KEYS[name] ?? (content.takesDecisions && !event.repeat && DECISION_KEYS[name]);
}

addEventListener("keydown", event => {
  const action = actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("hashchange", followAddress);
byId("start").onclick = () => go(firstToReview());
byId("back").onclick = () => go();
byId("next").onclick = () => go(neighbour(1));
byId("previous").onclick = () => go(neighbour(-1));
showCohort();
followAddress();
