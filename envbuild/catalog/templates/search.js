// Hides each item that lacks one of the words, and names the packages that match in the others.
const search = document.getElementById("search");
const items = Array.from(document.querySelectorAll("[data-item]"), (element) => ({
  element,
  text: element.textContent.toLowerCase(),
  packages: (element.dataset.packages || "").split(",").filter(Boolean),
}));

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const { element, text, packages } of items) {
    const everything = `${text} ${packages.join(" ")}`;
    element.hidden = !words.every((word) => everything.includes(word));
    const matching = words.length ? packages.filter((p) => words.every((w) => p.includes(w))) : [];
    const note = element.querySelector(".matches");
    if (note) note.textContent = matching.length ? `Has ${matching.slice(0, 8).join(", ")}` : "";
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector("[data-item]:not([hidden])");
  }
  document.getElementById("nothing").hidden = !words.length || items.some((i) => !i.element.hidden);
}

search.hidden = false;
search.addEventListener("input", filter);
search.value ||= new URLSearchParams(location.search).get("q") || "";
filter();
