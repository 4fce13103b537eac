const search = document.getElementById("search");
const choice = document.getElementById("choice");
const cards = [...document.querySelectorAll(".topic")];
const folded = (text) => text.normalize("NFKC").toLowerCase();

function filter() {
  const words = folded(search.value).split(/\s+/);
  for (const card of cards) {
    const text = folded(card.textContent);
    const speaks = !choice.value || card.dataset.speaks.split(" ").includes(choice.value);
    card.hidden = !(speaks && words.every((word) => text.includes(word)));
  }
  document.getElementById("shown").textContent = `${cards.filter((card) => !card.hidden).length} shown`;
}

search.addEventListener("input", filter);
choice.addEventListener("change", filter);
// A link to a topic must find it even if it is filtered out.
for (const link of document.querySelectorAll('a[href^="#topic-"]')) {
  link.addEventListener("click", () => {
    search.value = choice.value = "";
    filter();
  });
}
filter();
