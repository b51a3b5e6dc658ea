# Stacks that are known by construction: chains.rb MODE SECONDS, beside leaves.so.
# A comment "at: NAME" marks the line that the tests expect for that method.
require "fiddle"

LIBRARY = Fiddle.dlopen("./leaves.so")
LEAF, LEAF_A, LEAF_B = %w[leaf leaf_a leaf_b].map do |name|
  Fiddle::Function.new(LIBRARY[name], [Fiddle::TYPE_INT], Fiddle::TYPE_INT, need_gvl: true)
end
DEADLINE = Time.now + Float(ARGV[1])

def running? = Time.now < DEADLINE

class Cart
  def total
    price # at: total
  end

  def self.open = checkout
end

def price
  rounds = 300_000
  LEAF.call(rounds) # at: price
end

def checkout
  Cart.new.total while running? # at: checkout
end

def count
  number = 0
  number += 1 while number < 1_000_000 # at: count
end

def interpreted
  count while running? # at: interpreted
end

def first = LEAF_A.call(2000)
def second = LEAF_B.call(2000)

def turns
  while running?
    first
    second
  end
end

def callback
  closure = Fiddle::Closure::BlockCaller.new(Fiddle::TYPE_INT, []) { price }
  function = Fiddle::Function.new(LIBRARY["call_back"], [Fiddle::TYPE_VOIDP], Fiddle::TYPE_INT, need_gvl: true)
  function.call(closure) while running?
end

def key(number) = -number

def short_calls
  numbers = (1..1000).to_a
  while running?
    numbers.sort_by { |number| key(number) }
    Integer("no number") rescue nil
  end
end

def singleton = Cart.open
def fibers = Fiber.new { checkout }.resume

def threads
  [Thread.new { first while running? }, Thread.new { second while running? }].each(&:join)
end

def forks = Process.wait(fork { checkout })
def descend(depth) = depth.zero? ? checkout : descend(depth - 1)
def deep = descend(Integer(ARGV[2]))

# Each method is freed soon after its call. Its name says which leaf it calls.
def reuse
  (1..).each do |number|
    break unless running?

    letter = "ab"[number % 2]
    name = format("made_%07d_%s", number, letter)
    eval("def #{name} = LEAF_#{letter.upcase}.call(100_000)")
    send(name)
    Object.remove_method(name)
  end
end

def prüfen_价格 = checkout

# The call is on line 30002, far into the line table.
def far
  eval("def long\n#{"x = 1\n" * 30_000}checkout\nend")
  long
end

def nap
  sleep Float(ARGV[1]) # at: nap
end

def naps
  Thread.new { nap }
  nap
end

puts "ready"
$stdout.flush
send(ARGV[0]) # at: <main>
