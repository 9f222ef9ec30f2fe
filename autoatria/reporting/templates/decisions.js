// Accepting, rejecting and commenting. Decisions go to the review command one at a time, in their order.

let queue = Promise.resolve(),
  unsaved = 0;
// What the command is known to hold, for each case that has been decided on this page.
const onRecord = new Map();

function showDecision() {
  const shown = view.shown;
  if (!shown) return showCohort();
  byId("badges").replaceChildren(
    badge(shown.status),
    badge("edited", shown.edited && `edited ${shown.edited}`),
    badge(shown.review),
  );
  byId("accept").ariaPressed = shown.review === "accepted";
  byId("reject").ariaPressed = shown.review === "rejected";
  for (const id of ["accept", "reject", "undo"]) byId(id).disabled = !(isDecidable(shown) && view.isSeen);
  // It always takes the keys, so that the letters of a comment can never act as decisions.
  byId("comment").readOnly = !isDecidable(shown);
  const decidable = content.cases.filter(isDecidable),
    decided = decidable.filter(own => own.review).length;
  byId("saving").textContent =
    `${decided} of ${decidable.length} decided. ${unsaved ? "Saving…" : onRecord.size ? "Saved." : ""}`;
}

async function send(shown, decision) {
  const body = JSON.stringify({ case: shown.name, fingerprint: shown.fingerprint, ...decision });
  const answer = await fetch("decisions", { method: "POST", headers: { "Content-Type": "application/json" }, body })
    .then(response => response.json())
    .catch(() => ({
      problem: "The review command does not answer. Run it again, and open the address that it prints.",
    }));
  if (answer.saved) onRecord.set(shown, decision);
  // A later decision that is still waiting has its own say.
  else if (shown.review === decision.review && shown.comment === decision.comment)
    Object.assign(shown, onRecord.get(shown));
  if (answer.problem)
    complain(answer.saved ? answer.problem : `The decision on ${shown.name} was not saved. ${answer.problem}`);
  unsaved--;
  showDecision();
}

function decide(review) {
  const shown = view.shown,
    decision = { review, comment: byId("comment").value.trim() };
  if (!onRecord.has(shown)) onRecord.set(shown, { review: shown.review, comment: shown.comment });
  Object.assign(shown, decision);
  unsaved++;
  queue = queue.then(() => send(shown, decision));
  showDecision();
}

function saveComment() {
  if (view.shown && byId("comment").value.trim() !== view.shown.comment) decide(view.shown.review);
}

for (const [id, review] of [
  ["accept", "accepted"],
  ["reject", "rejected"],
]) {
  byId(id).onclick = () => {
    decide(review);
    go(neighbour(1));
  };
}
byId("undo").onclick = () => decide("");
byId("comment").onblur = saveComment;
byId("problem").onclick = () => complain("");
addEventListener("beforeunload", event => {
  saveComment();
  if (unsaved) event.preventDefault();
});
