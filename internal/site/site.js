"use strict";
const all = (selector) => [...document.querySelectorAll(selector)];

for (const input of all("input[data-list]")) {
  const rows = [...document.getElementById(input.dataset.list).children];
  const narrow = () => {
    const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const row of rows) {
      const text = row.dataset.find.toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    document.querySelector(".matches").textContent = words.length ? `Showing ${shown} of ${rows.length}.` : "";
  };
  input.addEventListener("input", narrow);
  addEventListener("pageshow", narrow);
  addEventListener("keydown", (event) => {
    if (event.key === "/" && event.target !== input && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      input.focus();
    }
  });
  input.parentElement.hidden = false;
}

for (const button of all(".code button")) {
  const code = button.closest(".code").querySelector("code");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // Over plain HTTP, browsers give a page no clipboard.
      getSelection().selectAllChildren(code);
      button.textContent = "Selected: now copy";
    }
    setTimeout(() => (button.textContent = "Copy"), 2500);
  });
  button.hidden = false;
}

if (document.getElementById("setup") && /^https?:$/.test(location.protocol)) {
  for (const url of all("mark.url")) {
    url.textContent = location.origin + location.pathname.replace(/[^/]*$/, "");
    url.classList.add("filled");
  }
  document.getElementById("placeholder").hidden = true;
  document.getElementById("insecure").hidden = location.protocol === "https:";
}

const openLinked = () => document.querySelector("details:target")?.setAttribute("open", "");
addEventListener("hashchange", openLinked);
addEventListener("load", openLinked);
