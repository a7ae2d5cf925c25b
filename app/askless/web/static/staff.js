// Progressive enhancement of the staff pages. Every page works without this script.

const DOUBLE_CLICK_MS = 700;
const DATE_TIME_FORMAT = new Intl.DateTimeFormat("en-GB", {
  day: "numeric", month: "short", year: "numeric", hour: "2-digit", minute: "2-digit",
  timeZoneName: "short",
});
// A frame has its own sign-in, and a launch's pages carry its id.
const FRAME_HEADERS = window.top === window ? {} : { "Askless-Framed": "1" };
const LAUNCH_ID = new URLSearchParams(location.search).get("launch_id");
const LAUNCH_QUERY = LAUNCH_ID ? `?${new URLSearchParams({ launch_id: LAUNCH_ID })}` : "";

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.title = time.textContent;
    time.textContent = DATE_TIME_FORMAT.format(new Date(time.dateTime));
  }
}

async function refreshRegion(region) {
  const headers = { ...FRAME_HEADERS, "Askless-Unattended": region.dataset.version };
  const response = await fetch(location.href, { headers, signal: AbortSignal.timeout(30_000) });
  if (response.status >= 429) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const newRegion = page.getElementById(region.id);
  if (!newRegion) return location.reload();
  region.dataset.version = newRegion.dataset.version;
  for (const fallback of newRegion.querySelectorAll("noscript")) fallback.remove();
  showLocalTimes(newRegion);
  const focused = region.contains(document.activeElement) && document.activeElement;
  region.replaceChildren(...newRegion.childNodes);
  [...region.querySelectorAll("a, button, [tabindex]")]
    .find((control) => focused && control.cloneNode().isEqualNode(focused.cloneNode()))
    ?.focus({ preventScroll: true });
}

// A worklist that has silently stopped updating would hide new alerts.
function pollRegion(region) {
  const warning = Object.assign(document.createElement("p"), {
    className: "notice warning",
    role: "alert",
    textContent: "Askless cannot be reached, so this may be out of date. Trying again.",
  });
  const scheduleUpdate = () => setTimeout(updateRegion, region.dataset.liveSeconds * 1000);
  const updateRegion = () =>
    refreshRegion(region)
      .then(() => warning.remove(), () => region.before(warning))
      .then(scheduleUpdate);
  scheduleUpdate();
}

function hidePage() {
  // The address of a form's reply may accept only POST.
  const path = document.body.dataset.returnPath ?? location.pathname;
  document.body.replaceChildren();
  location.replace(`/idle?next=${encodeURIComponent(path + LAUNCH_QUERY)}`);
}

// User input renews the sign-in. It reads the wall clock, because timers stop during sleep.
function startIdleTimer(timeoutSeconds) {
  let renewedAt = Date.now();
  const getIdleSeconds = () => (Date.now() - renewedAt) / 1000;
  const renewSignIn = () => {
    if (getIdleSeconds() < timeoutSeconds / 30 || getIdleSeconds() > timeoutSeconds) return;
    renewedAt = Date.now();
    fetch(`/still-here${LAUNCH_QUERY}`, { headers: FRAME_HEADERS }).catch(() => {});
  };
  // Dictation and some on-screen keyboards enter text without a keydown event.
  for (const type of ["keydown", "input", "pointerdown", "wheel"]) {
    addEventListener(type, renewSignIn);
  }
  const timer = setInterval(() => {
    if (getIdleSeconds() <= timeoutSeconds) return;
    clearInterval(timer);
    hidePage();
  }, 1000);
}

showLocalTimes(document);
document.querySelectorAll("[data-live-seconds]").forEach(pollRegion);
if (document.body.dataset.idleSeconds) {
  startIdleTimer(Number(document.body.dataset.idleSeconds));
  new BroadcastChannel("askless-handover").onmessage = hidePage;
}

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    const input = document.getElementById(button.dataset.copy);
    try {
      await navigator.clipboard.writeText(input.value);
      button.textContent = "Copied";
    } catch {
      // A frame can use the clipboard only if the EHR permits it.
      input.select();
      button.textContent = "Selected: copy it";
    }
  });
}

for (const button of document.querySelectorAll("[data-print]")) {
  button.hidden = false;
  button.addEventListener("click", () => print());
}

// The start form offers the languages that all its chosen screeners have. If the selected one
// drops out, nothing is selected, so that the form does not switch the patient's language unseen.
for (const select of document.querySelectorAll("select[data-languages]")) {
  const languagesByScreener = JSON.parse(select.dataset.languages);
  const screenerSelects = [...select.form.querySelectorAll("select[name^=screener]")];
  const updateLanguages = () => {
    const chosen = screenerSelects.map(({ value }) => languagesByScreener[value]).filter(Boolean);
    const selectedTag = select.value;
    const offered = JSON.parse(select.dataset.names)
      .filter(([tag]) => chosen.every((tags) => tags.includes(tag)));
    select.replaceChildren(...offered.map(([tag, name]) => new Option(name, tag)));
    select.value = selectedTag;
  };
  for (const each of screenerSelects) each.addEventListener("change", updateLanguages);
}

// Enter in one of these groups presses the group's button, not the form's first.
for (const group of document.querySelectorAll("[data-enter-group]")) {
  group.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing || !event.target.matches("input")) return;
    event.preventDefault();
    group.querySelector("button").click();
  });
}

// This button sends nothing, so the `submit` listeners must not take it for a submission.
for (const button of document.querySelectorAll("[formmethod=dialog]")) {
  button.addEventListener("click", (event) => event.preventDefault());
}

// The second submission of a double click would replace a new link, or arrive after sign-out.
// Times are by form, since a download leaves the page open for another form.
const submissionTimes = new WeakMap();
addEventListener("submit", (event) => {
  if (event.defaultPrevented) return;
  const submittedAt = submissionTimes.get(event.target) ?? -Infinity;
  if (event.timeStamp - submittedAt < DOUBLE_CLICK_MS) event.preventDefault();
  else submissionTimes.set(event.target, event.timeStamp);
});

// The back/forward cache must not restore a page after sign-out.
addEventListener("pagehide", () => (document.body.hidden = true));
addEventListener("pageshow", (event) => event.persisted && location.reload());
