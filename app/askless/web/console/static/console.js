// The server keeps no copy of an upload, so each step sends the file again. Replacing only the
// preview keeps the file in its input. Without this script the user selects it at each step.

const uploadForm = document.getElementById("upload");
const preview = document.getElementById("review");

async function submitUpload(button) {
  const body = new FormData(uploadForm, button);
  const response = await fetch(uploadForm.action, { method: "POST", body });
  if (response.redirected) {
    uploadForm.inert = true; // a second click would save a second copy
    return location.assign(response.url);
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const newPreview = page.getElementById("review");
  if (!newPreview) {
    return showError(page.querySelector("main .card p")?.textContent ?? response.statusText);
  }
  // An error response has no mapping, so the one being edited is kept.
  if (response.ok) preview.replaceChildren();
  preview.prepend(...newPreview.childNodes);
}

function showError(text) {
  const notice = Object.assign(document.createElement("p"), {
    className: "notice danger",
    role: "alert",
    textContent: text,
  });
  preview.prepend(notice);
}

uploadForm?.addEventListener("change", ({ target }) => {
  if (["file", "instrument"].includes(target.name)) preview.replaceChildren();
});

uploadForm?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = event.submitter;
  if (uploadForm.ariaBusy) return;
  const label = button.textContent;
  [uploadForm.ariaBusy, button.textContent] = ["true", "Reading the file…"];
  preview.querySelector(":scope > .danger")?.remove();
  await submitUpload(button).catch(() =>
    showError("The file could not be sent. If it is too large, or has changed, choose it again."),
  );
  [uploadForm.ariaBusy, button.textContent] = [null, label];
  preview.focus({ preventScroll: true });
  preview.scrollIntoView();
});
