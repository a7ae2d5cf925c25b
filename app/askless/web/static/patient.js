// Keeps the selected answer when a request fails, and blanks a shared device's page when it is
// idle, even offline, or when the next patient's link opens.

const LOCK_WARNING_MS = 60_000;
const REQUEST_TIMEOUT_MS = 20_000;
const POLL_INTERVAL_MS = 250;

let blankingTimer;

async function submitForm(event) {
  event.preventDefault();
  const form = event.target;
  if (form.ariaBusy) return;
  const offlineNotice = document.getElementById("offline");
  form.ariaBusy = "true";
  offlineNotice.hidden = true;
  const response = await fetch(event.submitter?.getAttribute("formaction") ?? form.action, {
    method: "POST",
    headers: { "Askless-Script": "true" },
    body: new URLSearchParams(new FormData(form)),
    signal: AbortSignal.timeout?.(REQUEST_TIMEOUT_MS),
  }).catch(() => null);
  // Replacing the entry keeps the questions out of the browser's history.
  const nextUrl = response?.redirected ? response.url : response?.headers.get("Location");
  if (response?.ok && nextUrl) return location.replace(nextUrl);
  // The reply to a rejected alerting answer has help text, which a reload would not show.
  const html = await response?.text().catch(() => "");
  const page = new DOMParser().parseFromString(html ?? "", "text/html");
  if (page.querySelector("section.help")) return showPage(page);
  if (response?.status < 429) return location.reload();
  form.ariaBusy = null;
  offlineNotice.hidden = false;
  offlineNotice.scrollIntoView({ block: "nearest" });
}

function showPage(page) {
  document.title = page.title;
  document.body.replaceWith(page.body);
  document.querySelector("section.help").focus();
  scheduleBlanking();
}

function blankPage(url) {
  clearInterval(blankingTimer);
  document.body.replaceChildren();
  location.replace(url);
}

// It polls the wall clock, because timers stop while a tablet sleeps.
function scheduleBlanking() {
  clearInterval(blankingTimer);
  const { blankSeconds, blankUrl } = document.body.dataset;
  if (!blankUrl) return;
  const deadline = Date.now() + blankSeconds * 1000;
  blankingTimer = setInterval(() => {
    const warning = document.getElementById("lock-warning");
    if (warning) warning.hidden = deadline - Date.now() > LOCK_WARNING_MS;
    if (Date.now() >= deadline) blankPage(blankUrl);
  }, POLL_INTERVAL_MS);
}

addEventListener("submit", submitForm);
addEventListener("pagehide", () => document.body.replaceChildren());
addEventListener("pageshow", (event) => event.persisted && location.reload());
scheduleBlanking();

// Staff pages in other tabs close on any message, and patients' on one from another link.
const channel = new BroadcastChannel("askless-handover");
const { sharedDevice, announce } = document.body.dataset;
const pagePath = location.pathname;
channel.onmessage = ({ data }) => {
  if (data?.sharedDevice && data.pagePath !== pagePath && pagePath.startsWith("/q/")) {
    blankPage(pagePath);
  }
};
if (announce) channel.postMessage({ pagePath, sharedDevice });
