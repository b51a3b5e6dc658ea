/* A program that embeds CPython, and gives it its arguments. */
int Py_BytesMain(int count, char **arguments);

static __attribute__((noinline)) int run_script(int count, char **arguments)
{
	return Py_BytesMain(count, arguments) != 0;
}

int main(int count, char **arguments)
{
	return 2 * run_script(count, arguments);
}
