// Keeps pages current. Text from the service is only ever set as text, or is HTML that it rendered.

const POLL_MS = 1500;
const HIDDEN_POLL_MS = 15000;
// A card that has just appeared ignores clicks that were meant for what was there before.
const ARM_MS = 700;

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
const toast = (message) => (one(".toast").textContent = message);

async function ask(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Error("The service cannot be reached, so this page may be out of date.");
  });
  if (response.ok) return response;
  const refusal = one("#refusal", parse(await response.text()));
  throw new Error(refusal?.textContent ?? `The service answered ${response.status} ${response.statusText}.`);
}

const post = (address, fields) => ask(address, { method: "POST", body: new URLSearchParams(fields) });

// Times

function showTimes() {
  const relative = new Intl.RelativeTimeFormat("en");
  for (const time of all("time")) {
    const date = new Date(time.dateTime);
    const minutes = (date - Date.now()) / 60000;
    const [unit, length] = [["day", 1440], ["hour", 60], ["minute", 1]].find(
      ([, length]) => length === 1 || Math.abs(minutes) >= 2 * length,
    );
    time.title = date.toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
    if (time.closest(".exact")) time.textContent = time.title;
    else if (Math.abs(minutes) < 1) time.textContent = minutes > 0 ? "within a minute" : "just now";
    else time.textContent = relative.format(Math.round(minutes / length), unit);
  }
}

// Cards. None is ever moved, resized or removed: new ones go last, and settled ones stay in place.

const openCards = () => all(".request:not(.settled)");
const pendingIn = (card) => all("[name=id]:enabled", card);

function showChoice(card) {
  const chosen = new FormData(card).getAll("id").length;
  const amount = one("table", card) ? ` ${chosen.toLocaleString("en")}` : "";
  for (const button of all("[name=decision]", card)) {
    button.textContent = (button.value === "approve" ? "Approve" : "Deny") + amount;
    button.disabled = !chosen || card.ariaBusy === "true";
  }
}

function settle(card, message, tone) {
  card.classList.add("settled");
  for (const control of card.elements) control.disabled = true;
  Object.assign(one(".outcome", card), { textContent: message, className: `outcome ${tone}` });
}

async function decide(event) {
  event.preventDefault();
  const card = event.target;
  const fields = new FormData(card, event.submitter);
  card.ariaBusy = "true";
  showChoice(card);
  try {
    const { message, tone } = await (await post(card.action, fields)).json();
    settle(card, message, tone);
    one(".outcome", card).focus({ preventScroll: true });
  } catch (error) {
    card.ariaBusy = "false";
    showChoice(card);
    one("[name=reason]", card).setCustomValidity(error.message);
    card.reportValidity();
    one("[name=reason]", card).setCustomValidity("");
  }
}

function tick({ target }) {
  if (target.matches(".all")) {
    for (const box of pendingIn(target.closest("table"))) box.checked = target.checked;
  }
  showChoice(target.form);
}

// A table is one stop for Tab, however long it is. The arrow keys move within it.
function step(event) {
  const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!direction || event.target.type !== "checkbox") return;
  event.preventDefault();
  const boxes = all("[type=checkbox]:enabled", event.target.closest("table"));
  boxes[boxes.indexOf(event.target) + direction]?.focus();
}

async function refreshCards(cards) {
  const open = openCards();
  const shown = open.flatMap(pendingIn).map((input) => input.value);
  const runs = open.map((card) => card.dataset.run);
  const fields = { csrf: cards.dataset.csrf, shown: shown.join(" "), runs: runs.join(" ") };
  const changes = await (await post(location.pathname, fields)).json();
  const gone = new Set(changes.gone);
  for (const card of openCards().filter((card) => card.ariaBusy !== "true")) {
    for (const input of pendingIn(card)) input.disabled = gone.has(input.value);
    if (pendingIn(card).length) showChoice(card);
    else settle(card, "No longer waiting: it was decided elsewhere, expired or was withdrawn.", "plain");
  }
  for (const card of all(".request", parse(changes.cards))) {
    cards.append(card);
    setTimeout(() => card.matches(".settled") || showChoice(card), ARM_MS);
  }
  one("#more")?.toggleAttribute("hidden", !changes.more);
  const waiting = openCards().length;
  document.title = document.title.replace(/^(\(\d+\) )?/, waiting ? `(${waiting}) ` : "");
}

// A run's page

const drawn = new Map(all("[data-live]").map((part) => [part.id, part.outerHTML]));

async function refreshRun() {
  const page = parse(await (await ask(location.href, { headers: { "x-refresh": "1" } })).text());
  for (const part of all("[data-live]", page)) {
    if (drawn.get(part.id) === part.outerHTML) continue;
    drawn.set(part.id, part.outerHTML);
    const old = document.getElementById(part.id);
    const focused = old.contains(document.activeElement) && document.activeElement.id;
    for (const { id } of all("details[open]", old)) page.getElementById(id)?.toggleAttribute("open");
    old.replaceWith(part);
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

async function watch(cards) {
  cards.addEventListener("submit", decide);
  cards.addEventListener("change", tick);
  cards.addEventListener("keydown", step);
  openCards().forEach(showChoice);
  let took = 0;
  while (!one("#state") || one("[data-unfinished]")) {
    await new Promise((wake) => {
      // Very large requests are costly to look up, so they are asked about less often.
      setTimeout(wake, document.hidden ? HIDDEN_POLL_MS : Math.min(POLL_MS + 4 * took, HIDDEN_POLL_MS));
      document.onvisibilitychange = wake;
    });
    const start = performance.now();
    try {
      if (one("#state")) await refreshRun();
      await refreshCards(cards);
      toast("");
    } catch (error) {
      toast(error.message);
    }
    took = performance.now() - start;
    showTimes();
  }
}

// The list of runs. Days are the reader's own, so each goes with its offset from UTC.

function tidyFilters({ formData }) {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  for (const [name, time] of [["since", "00:00"], ["until", "23:59"]]) {
    const offset = String(new Date(`${formData.get(name)}T${time}`)).match(/GMT([+-]\d{4})/);
    if (formData.has(name) && offset) formData.set(`${name}_zone`, offset[1]);
  }
}

// Try it

async function* updates(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

async function runTrial(event) {
  event.preventDefault();
  const [form, result] = [event.target, one("#result")];
  const [button, link] = [one("button", form), one("a", result)];
  if (button.disabled) return;
  const showState = ([textContent, tone]) =>
    Object.assign(one(".badge", result), { textContent, className: `badge ${tone}` });
  for (const part of all("#printed, #error, #progress")) part.textContent = "";
  one("#cut").hidden = link.hidden = button.disabled = true;
  result.hidden = false;
  showState(["Running", "busy"]);
  let end = ["No result", "plain"];
  try {
    for await (const update of updates(await post(form.action, new FormData(form)))) {
      if (update.run) Object.assign(link, { href: link.dataset.runs + update.run, hidden: false });
      if (update.output) one("#printed").append(update.output);
      if (update.cut) one("#cut").hidden = false;
      if (update.call) one("#progress").textContent = `Call ${update.call}: ${update.tool} · ${update.state[0]}`;
      if (update.error) one("#error").textContent = update.error;
      end = update.end ?? end;
    }
  } catch (error) {
    one("#error").textContent = error.message;
  }
  showState(end);
  button.disabled = false;
}

// Signing in. A token in the fragment reaches no server's log, and is dropped from the history.

function takeToken(form) {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.token.value = token;
  // Anywhere else, a link could sign a person in under a stranger's key without their noticing.
  if (location.hostname === "127.0.0.1") form.submit();
}

showTimes();
if (one("#cards")) watch(one("#cards"));
if (one("#sign-in")) takeToken(one("#sign-in"));
if (matchMedia("(max-width: 42rem)").matches) one("[data-unused]")?.removeAttribute("open");
one(".fold form")?.addEventListener("formdata", tidyFilters);
one("#trial")?.addEventListener("submit", runTrial);
one("#trial")?.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.requestSubmit();
});
