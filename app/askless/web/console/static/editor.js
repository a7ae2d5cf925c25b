// The server stores an instrument only when it is saved, and a sign-in can end before that. So the
// tab keeps the unsaved fields in sessionStorage when the editor closes. They hold no patient data.

const restoreForm = document.getElementById("unsaved");
const storageKey = `askless-instrument:${restoreForm.dataset.account}`;

function trackChanges(editor) {
  let isSubmitted = false;
  const hasUnsavedChanges = () => "unsaved" in editor.dataset;
  editor.addEventListener("input", () => {
    editor.dataset.unsaved = "";
    isSubmitted = false;
  });
  editor.addEventListener("submit", () => (isSubmitted = true));
  // The idle timeout detaches the editor, and its redirect must not be blocked by a prompt.
  addEventListener("beforeunload", (event) => {
    if (editor.isConnected && hasUnsavedChanges() && !isSubmitted) event.preventDefault();
  });
  addEventListener("pagehide", () => {
    const fields = [...new FormData(editor)].filter(([name]) => name !== "csrf");
    if (hasUnsavedChanges()) sessionStorage.setItem(storageKey, JSON.stringify(fields));
  });
}

function showRestoreForm(fields) {
  for (const [name, value] of fields) {
    const input = Object.assign(document.createElement("input"), { type: "hidden", name, value });
    restoreForm.append(input);
  }
  restoreForm.addEventListener("reset", discardDraft);
  restoreForm.hidden = false;
}

function discardDraft() {
  sessionStorage.removeItem(storageKey);
  restoreForm.hidden = true;
}

document.querySelectorAll(".editor").forEach(trackChanges);
const draft = sessionStorage.getItem(storageKey);
if ("saved" in restoreForm.dataset) {
  discardDraft();
} else if (draft && !document.querySelector(".editor[data-unsaved]")) {
  showRestoreForm(JSON.parse(draft));
}
