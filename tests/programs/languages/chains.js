// Call chains that are known by construction: node chains.js MODE SECONDS.
// A comment "at: NAME" marks the line that NAME's frame must have.
const end = Date.now() + process.argv[3] * 1000;
let sink = 1;

function leaf(x) {
  for (let i = 0; i < 20000; i++) x = (x * 31 + (x >>> 7)) & 0xffffff;  // at: leaf
  return x;
}

function price(x) {
  return leaf(x) + 1;  // at: price
}

class Cart {
  total(x) {
    return price(x) + 2;  // at: total
  }
}

function checkout(x) {
  return new Cart().total(x) + 3;  // at: checkout
}

function shop() {
  while (Date.now() < end) sink = checkout(sink);  // at: shop
}

// Each call has a new closure, which the collector soon moves or frees.
function closures() {
  while (Date.now() < end) {
    const junk = new Array(20000).fill(0);
    const fresh = x => checkout(x + junk.length);
    [1].forEach(x => {
      sink = fresh(x);
    });
  }
}

function matches() {
  const text = 'ab'.repeat(2000);
  while (Date.now() < end) sink += /^(a|b)*c/.test(text);
}

// With --allow-natives-syntax and --expose-gc. Twins are compiled, deoptimised and freed in turn.
function turns() {
  const [never, deoptimise] =
      ['NeverOptimizeFunction', 'DeoptimizeFunction'].map(name => new Function('f', `%${name}(f)`));
  function leafA(x, caller) {
    if (caller) deoptimise(caller);
    for (let i = caller ? 30000 : 60; i > 0; i--) x = (x * 31 + (x >>> 7)) & 0xffffff;
    return x;
  }
  function leafB(x, caller) {
    if (caller) deoptimise(caller);
    for (let i = caller ? 30000 : 60; i > 0; i--) x = (x * 37 + (x >>> 7)) & 0xffffff;
    return x;
  }
  [leafA, leafB].forEach(never);
  for (let turn = 0; Date.now() < end; turn++) {
    const name = turn % 2 ? 'rite' : 'left';
    const twin = new Function('leaf', `return function ${name}(x, caller) {
			return leaf(x, caller) + 1; } // ${turn}`)(turn % 2 ? leafB : leafA);
    for (let i = 1; i < 30000; i++) sink = twin(sink, i % 10000 ? null : twin);
    if (turn % 3 === 0) gc();
  }
}

function nap() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, end - Date.now());  // at: nap
}

function naps() {
  new (require('worker_threads').Worker)(__filename, {argv: ['nap', process.argv[3]]});
  nap();
}

function letters() {
  const named = {};
  named.größe𝒳 = function() {
    sink = checkout(sink);
  };
  while (Date.now() < end) named.größe𝒳();
}

// With --expose-gc. Once the file `go` exists, a new closure is called and then moved.
function moves() {
  const fs = require('fs');
  function work() {
    // CPU time, so that a busy machine gives as many samples as an idle one.
    for (const start = process.cpuUsage(); process.cpuUsage(start).user < 200000;)
      sink = checkout(sink);
    for (let i = 0; i < 4; i++) gc({type: 'minor', junk: new Array(9999).fill(0).map(() => [i])});
    console.log('moved');
    nap();
  }
  while (!fs.existsSync('go'))
    ;
  (function young() {
    work();
  })();
}

console.log('ready');
({shop, closures, moves, matches, turns, nap, naps, letters})[process.argv[2]]();
