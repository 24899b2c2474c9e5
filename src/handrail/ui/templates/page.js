// Keys, filters, copying and live updates. The page reads the same without any of it.
const root = document.documentElement;
const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if ("served" in document.body.dataset) localStorage.theme = root.dataset.theme;
}

function showOnly(kind) {
  const was = root.dataset.only;
  if (kind) root.dataset.only = kind;
  else delete root.dataset.only;
  // Checkpoints are the only marks that a fold can hide.
  if ([kind, was].includes("checkpoint")) {
    for (const fold of all("#timeline .fold")) fold.open = kind === "checkpoint";
  }
}

function visit(element, block = "start") {
  if (!element) return;
  if (element.matches(".row") && root.dataset.only && !element.matches(`.${root.dataset.only}`)) {
    byId("only-all").click();
  }
  for (let at = element; at; at = at.parentElement) if (at.matches("details")) at.open = true;
  const target = element.matches("details, .row") && element.querySelector("summary, a") || element;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

function follow(hash) {
  const element = byId(hash.slice(1));
  visit(element, element?.matches("section, details, main") ? "start" : "center");
}

function move(direction) {
  const kind = root.dataset.only;
  const marks = all(kind ? `.row.${kind}` : ".row:not(.step, .checkpoint), .state");
  const at = marks.findIndex((mark) => mark.contains(document.activeElement));
  visit(marks[at < 0 && direction < 0 ? marks.length - 1 : at + direction], "center");
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  await navigator.clipboard.writeText(code.textContent);
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

addEventListener("click", ({ target }) => {
  if (target.id === "theme") switchTheme();
  if (target.matches("[data-copy]")) copy(target);
  const hash = target.closest("a[href^='#']")?.getAttribute("href");
  if (hash === location.hash) setTimeout(follow, 0, hash);
});
addEventListener("hashchange", () => follow(location.hash));
addEventListener("change", ({ target }) => showOnly(target.value));
addEventListener("keydown", ({ key, ctrlKey, metaKey, altKey }) => {
  if (ctrlKey || metaKey || altKey) return;
  if (key === "t") switchTheme();
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  if (/^[1-9]$/.test(key)) all(".bar nav a")[key - 1]?.click();
});

// Swap in the sections that changed, and keep what the reader opened, chose and focused.
function update(page, shown) {
  const focused = document.activeElement;
  const holder = focused.closest("[id]");
  const controls = (element) => [element, ...element.querySelectorAll("a, button, summary, [tabindex]")];
  const position = holder ? controls(holder).indexOf(focused) : -1;
  const opened = all("details[id]").map((details) => [details.id, details.open]);
  const main = byId("main");
  const sections = [...page.getElementById("main").children].map((section) => {
    const same = shown.get(section.id) === section.outerHTML;
    shown.set(section.id, section.outerHTML);
    return (same && byId(section.id)) || section;
  });
  for (const old of [...main.children]) if (!sections.includes(old)) old.remove();
  sections.forEach((section, n) => {
    if (main.children[n] !== section) main.insertBefore(section, main.children[n] ?? null);
  });
  main.toggleAttribute("data-live", page.getElementById("main").hasAttribute("data-live"));
  document.title = page.title;
  for (const [id, open] of opened) byId(id)?.toggleAttribute("open", open);
  if (byId("only-all")) byId(`only-${root.dataset.only ?? "all"}`).checked = true;
  const again = !focused.isConnected && holder && byId(holder.id);
  if (again) {
    const target = controls(again)[position] ?? again;
    if (target.tabIndex < 0) target.tabIndex = -1;
    target.focus({ preventScroll: true });
  }
}

async function stayCurrent() {
  const shown = new Map(all("main > section").map((section) => [section.id, section.outerHTML]));
  let last, pause = 1000;
  while (byId("main").hasAttribute("data-live")) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) continue;
    const start = performance.now();
    try {
      const reply = await fetch(location.href, { cache: "no-store" });
      const text = await reply.text();
      byId("status").textContent = reply.ok ? "" : text;
      if (reply.ok && text !== last) update(new DOMParser().parseFromString(text, "text/html"), shown);
      last = text;
    } catch {
      byId("status").textContent = "Lost contact with handrail ui. This page is no longer current.";
    }
    // A long run's page is dear to make, so ask for it less often.
    pause = Math.max(1000, 4 * (performance.now() - start));
  }
}

if ("served" in document.body.dataset) {
  if (localStorage.theme) root.dataset.theme = localStorage.theme;
  stayCurrent();
}
if (location.hash) follow(location.hash);
