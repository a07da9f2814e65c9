// Names only ever reach the page through textContent, so they stay text.
const COLOURS = ["#4e79a7", "#f28e2b", "#e15759", "#76b7b2", "#59a14f", "#edc948", "#b07aa1", "#ff9da7", "#9c755f", "#bab0ac"];
const RADIUS = 250;
const byId = (id) => document.getElementById(id);
let pinned = 0;

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function current() {
  const view = views[byId("topology").value];
  return [view, view.steps[byId("step").value]];
}

function angleOf(view, node) {
  return (2 * Math.PI * node) / view.names.length - Math.PI / 2;
}

function point(view, node, radius = RADIUS) {
  return [radius * Math.cos(angleOf(view, node)), radius * Math.sin(angleOf(view, node))];
}

function nodeSize(view) {
  return Math.min(28, (0.92 * Math.PI * RADIUS) / view.names.length);
}

function drawEdge(layer, view, from, to, attributes) {
  const [start, end] = [from, to].map((node) => point(view, node, RADIUS - nodeSize(view)));
  // Bending to one side keeps the two directions of a link apart.
  const bend = [0, 1].map((axis) => 0.2 * (start[axis] + end[axis]) + (axis ? -0.04 : 0.04) * (end[1 - axis] - start[1 - axis]));
  add(layer, "path", { d: `M${start} Q${bend} ${end}`, ...attributes });
}

function drawNode(layer, view, node) {
  const [size, [x, y]] = [nodeSize(view), point(view, node)];
  const group = add(layer, "g", { class: "node", tabindex: 0, role: "button", "aria-label": view.names[node] });
  add(group, "circle", { cx: x, cy: y, r: size, fill: "#c9ced6" });
  let done = 0;
  view.before[node].forEach((share, label) => {
    const dashes = { pathLength: 1, "stroke-dasharray": `${share} 1`, "stroke-dashoffset": -done };
    if (share) add(group, "circle", { cx: x, cy: y, r: size / 2, fill: "none", stroke: COLOURS[label], "stroke-width": size, ...dashes });
    done += share;
  });
  const [name, degrees] = [view.names[node], (angleOf(view, node) * 180) / Math.PI];
  const flipped = degrees > 90;
  const turn = view.names.length <= 30 ? -degrees : flipped ? 180 : 0;
  const transform = `rotate(${degrees}) translate(${RADIUS + size + 8}) rotate(${turn})`;
  add(group, "text", { transform, "text-anchor": flipped ? "end" : "start" }, name.length > 9 ? name.slice(0, 8) + "…" : name);
  group.onmouseenter = () => showNode(node);
  group.onmouseleave = () => showNode(pinned);
  group.onclick = group.onfocus = () => showNode((pinned = node));
}

function showNode(node) {
  const [[view, step], details, layer] = [current(), byId("details"), byId("highlight")];
  details.replaceChildren();
  layer.replaceChildren();
  const [cx, cy] = point(view, node);
  add(layer, "circle", { class: "chosen", cx, cy, r: nodeSize(view) + 2 });
  add(details, "h3", {}, view.names[node]);
  const shares = view.before[node].map((share, label) => [share, view.classes[label]]).filter(([share]) => share >= 0.005);
  add(details, "p", {}, shares.sort((a, b) => b[0] - a[0]).map(([share, name]) => `${name}: ${Math.round(100 * share)}%`).join(", "));
  add(details, "p", {}, `Keeps a weight of ${step.senders[node].own.toPrecision(3)} for itself.`);
  for (const [role, title, { count, peers }] of [["sender", "Receives from", step.senders[node]], ["receiver", "Sends to", step.receivers[node]]]) {
    add(details, "h3", { class: role }, `${title} ${count.toLocaleString("en")}`);
    const table = add(details, "table");
    for (const [name, weight, place] of peers) {
      const row = add(table, "tr");
      for (const cell of [name, weight.toFixed(3)]) add(row, "td", {}, cell);
      const ends = role === "sender" ? [place, node] : [node, place];
      if (place >= 0) drawEdge(layer, view, ...ends, { class: `edge ${role}`, "stroke-width": 1 + 6 * weight });
    }
    if (count > peers.length) add(details, "p", {}, `${(count - peers.length).toLocaleString("en")} are not listed.`);
  }
}

function drawBars(svg, view, rows) {
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${rows.length} 1`);
  rows.forEach((shares, node) => {
    const bar = add(svg, "g");
    add(bar, "title", {}, view.names[node]);
    let done = 0;
    shares.forEach((share, label) => {
      if (share) add(bar, "rect", { x: node, y: done, width: 0.92, height: share, fill: COLOURS[label] });
      done += share;
    });
  });
}

function draw() {
  byId("step").max = views[byId("topology").value].steps.length - 1;
  const [[view, step], drawing] = [current(), byId("drawing")];
  const sample = view.names.length < view.total ? `A random ${view.names.length} of the ${view.total.toLocaleString("en")} nodes, and the edges between them. ` : "";
  byId("caption").textContent = `${sample}Point at a node for its peers and weights, and click to keep them.`;
  byId("stepping").hidden = view.period === 1;
  byId("step-shown").textContent = `${byId("step").value} of ${view.period ? `a cycle of ${view.period}` : "a random process"}`;
  byId("legend").replaceChildren();
  view.classes.forEach((name, label) => {
    const entry = add(byId("legend"), "span");
    add(entry, "i", { style: `background: ${COLOURS[label]}` });
    entry.append(name);
  });
  drawing.replaceChildren();
  const drawn = step.senders.flatMap(({ peers }, node) => peers.filter((peer) => peer[2] >= 0).map((peer) => [peer[2], node]));
  const edges = add(drawing, "g", { "stroke-opacity": Math.min(0.6, 4 / Math.sqrt(drawn.length)) });
  for (const [from, to] of drawn) drawEdge(edges, view, from, to, { class: "edge" });
  view.names.forEach((_, node) => drawNode(drawing, view, node));
  add(drawing, "g", { id: "highlight" });
  showNode(pinned);
  byId("mixing").hidden = !view.classes.length;
  drawBars(byId("before"), view, view.before);
  drawBars(byId("after"), view, step.after);
}

views.forEach((view, index) => add(byId("topology"), "option", { value: index }, view.label));
byId("choosing").hidden = views.length === 1;
byId("topology").onchange = byId("step").oninput = draw;
draw();
