// A small HTTP service: node server.js PORT.
const crypto = require('crypto');
const http = require('http');

function handle(request, response) {
  const items = Array.from({length: 200}, (_, i) => ({id: i, name: `item ${i * 7919 % 200}`}));
  items.sort((a, b) => a.name < b.name ? -1 : 1);
  const body = JSON.stringify(items.filter(item => /[1-8]$/.test(item.name)));
  response.setHeader('ETag', crypto.createHash('sha1').update(body).digest('hex'));
  response.end(body);
}

http.createServer(handle).listen(Number(process.argv[2]), '127.0.0.1');
