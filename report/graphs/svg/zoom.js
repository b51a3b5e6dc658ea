// Zoom and search for the SVG flame graph. The picture is complete without them.
'use strict';

(() => {
  const CHARACTER_WIDTH = 6.7;
  // The tolerance for comparing positions, which are written with three decimals.
  const ROUNDING = 0.002;
  const searchButton = /** @type {Element} */ (document.getElementById('search'));
  const details = /** @type {Element} */ (document.getElementById('details'));
  const boxes = Array.from(document.querySelectorAll('#frames > g'), group => {
    const [title, rect, text] = Array.from(group.children);
    const description = title.textContent ?? '';
    const [x, y, width] = ['x', 'y', 'width'].map(name => Number(rect.getAttribute(name)));
    const name = description.slice(0, description.lastIndexOf(' ('));
    return {group, rect, text, description, name, x, y, width};
  });
  const root = boxes[0];

  /** @param {typeof root} target */
  function zoom(target) {
    const scale = root.width / target.width;
    for (const box of boxes) {
      const isAbove = box.y < target.y;
      const [inner, outer] = isAbove ? [target, box] : [box, target];
      const isShown = inner.x >= outer.x - ROUNDING &&
          inner.x + inner.width <= outer.x + outer.width + ROUNDING;
      const x = root.x + (isAbove ? 0 : (box.x - target.x) * scale);
      const width = isAbove ? root.width : box.width * scale;
      const room = Math.floor((width - 4) / CHARACTER_WIDTH);
      box.group.classList.toggle('outside', !isShown);
      box.group.classList.toggle('above', isAbove);
      box.rect.setAttribute('x', String(x));
      box.rect.setAttribute('width', String(width));
      box.text.setAttribute('x', String(x + 3));
      box.text.textContent = room < 3 ? '' :
          box.name.length > room      ? box.name.slice(0, room - 1) + '…' :
                                        box.name;
    }
  }

  function search() {
    const wanted = prompt('Find frames whose names contain:')?.toLowerCase();
    let covered = 0, coveredUpTo = 0;
    for (const box of boxes) {
      const matches = !!wanted && box.name.toLowerCase().includes(wanted);
      box.group.classList.toggle('match', matches);
      // Boxes come depth first, so a match that starts before coveredUpTo is inside another.
      if (matches && box.x >= coveredUpTo - ROUNDING) {
        covered += box.width;
        coveredUpTo = box.x + box.width;
      }
    }
    searchButton.textContent =
        wanted ? `Matched ${(100 * covered / root.width).toFixed(1)}%` : 'Search';
  }

  if (!root) return;
  searchButton.textContent = 'Search';
  searchButton.addEventListener('click', search);
  for (const box of boxes) {
    box.group.addEventListener('click', () => zoom(box));
    box.group.addEventListener('mouseenter', () => details.textContent = box.description);
  }
  addEventListener('keydown', event => {
    if (event.key === 'Escape')
      zoom(root);
    else if (event.key === '/')
      search();
  });
})();
