# Prints 100,000 distinct folded stacks, of 5 to 40 frames.
BEGIN {
	srand(1)
	for (line = 0; line < 100000; line++) {
		stack = "app;main"
		for (depth = 3 + int(rand() * 35); depth > 0; depth--)
			stack = stack ";module::function" int(rand() ^ (length(stack) < 200 ? 400 : 4) * 3000)
		print stack ";leaf" line % 5000 ";end" int(line / 5000) "x 1"
	}
}
