#include "config.h"

#ifdef HAVE_NCURSES

#include "profiler/cli/screen.h"

#include <inttypes.h>
#include <ncurses.h>
#include <poll.h>
#include <unistd.h>

#include "profiler/base/error.h"
#include "report/tables/table.h"

#define HEADER_LINES 3
#define BAR_WIDTH 10
/* Weights are fixed-point, so that a single sample can decay over several refreshes. */
#define WEIGHT_SCALE 64
#define ESCAPE 27
#define NO_LABEL UINT32_MAX

struct screen {
	SCREEN *terminal;
	const char *title;
	struct call_tree *tree;
	/* For each node of `tree`, its self weight, which loses a quarter at each refresh. */
	GArray *weights;
	struct pipeline_counts counts;
	/* What the latest interval counted, unless that is just samples. */
	char *amount;
	enum function_order order;
	bool is_paused;
	/* The function whose callers are shown. */
	uint32_t callee;
	GArray *rows;
	int selected;
	int first_shown;
};

/* Prints from the cursor on, and cuts the text where the line ends. */
static void print_clipped(const char *text)
{
	int room = COLS - 1 - getcurx(stdscr);
	const char *end = text;

	for (; *end; end = g_utf8_next_char(end)) {
		room -= g_unichar_iswide(g_utf8_get_char(end)) ? 2 : 1;
		if (room < 0)
			break;
	}
	addnstr(text, (int)(end - text));
}

G_GNUC_PRINTF(3, 4) static void print_line(int line, attr_t style, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	if (move(line, 0) == ERR)
		return;
	print_clipped(text);
	mvchgat(line, 0, -1, style, 0, NULL);
}

static void draw_row(const struct screen *screen, int index)
{
	const struct function_row *row = function_row(screen->rows, index);
	double whole = (double)MAX(tree_node(screen->tree, TREE_ROOT)->total, 1);
	bool is_caller = screen->callee != NO_LABEL;
	const struct function_row *first = function_row(screen->rows, 0);
	/* The first row's bar is full, so that a flat profile has bars too. */
	double share = screen->order == ORDER_BY_SELF && !is_caller
			       ? (double)row->self / (double)MAX(first->self, 1)
			       : (double)row->total / (double)MAX(first->total, 1);
	const struct label *label = tree_label(screen->tree, row->label);
	g_autofree char *title = call_tree_title(screen->tree, row->label);
	int line = HEADER_LINES + index - screen->first_shown;
	char self[16] = "";

	if (!is_caller)
		g_snprintf(self, sizeof(self), "%.1f%%", 100 * (double)row->self / whole);
	print_line(line, index == screen->selected ? A_REVERSE : A_NORMAL, "%7s %6.1f%%  %*s  %s%s",
		   self, 100 * (double)row->total / whole, BAR_WIDTH, "", title,
		   label->kind == LABEL_KERNEL ? "  [kernel]" : "");
	mvhline(line, 17, ACS_CKBOARD | COLOR_PAIR(1), (int)(share * BAR_WIDTH + 0.5));
}

static void draw(struct screen *screen)
{
	int count = (int)screen->rows->len, room = MAX(LINES - HEADER_LINES - 1, 1);
	const struct pipeline_counts *counts = &screen->counts;
	bool shows_callers = screen->callee != NO_LABEL;

	screen->selected = CLAMP(screen->selected, 0, MAX(count - 1, 0));
	screen->first_shown =
		CLAMP(screen->first_shown, screen->selected - room + 1, screen->selected);
	erase();
	print_line(0, A_BOLD, "unspool top: %s", screen->title);
	print_line(1, A_NORMAL, "%" PRIu64 " samples, %.1f%% whole stacks%s%s%s", counts->samples,
		   100 * (double)counts->by_stop[UNSPOOL_STOP_WHOLE] /
			   (double)MAX(counts->samples, 1),
		   screen->amount ? ", " : "", screen->amount ?: "",
		   screen->is_paused ? "  (paused)" : "");
	print_line(2, A_BOLD | A_UNDERLINE, "%7s %7s  %*s  %s%s", shows_callers ? "" : "SELF",
		   "TOTAL", BAR_WIDTH, "", shows_callers ? "CALLERS OF " : "FUNCTION",
		   shows_callers ? tree_label(screen->tree, screen->callee)->text : "");
	for (int i = screen->first_shown; i < MIN(count, screen->first_shown + room); i++)
		draw_row(screen, i);
	if (!count && !shows_callers)
		print_line(HEADER_LINES, A_DIM, "  Waiting for samples.");
	print_line(LINES - 1, A_DIM,
		   "q quit   Enter callers   Esc back   s sort by %s   p pause   r reset",
		   screen->order == ORDER_BY_SELF ? "total" : "self");
	refresh();
}

static void list_rows(struct screen *screen)
{
	struct call_tree *tree = screen->tree;

	g_array_set_size(screen->weights, tree->nodes->len);
	for (guint id = 0; id < tree->nodes->len; id++)
		tree_node(tree, id)->self = tree_node(tree, id)->total =
			g_array_index(screen->weights, uint64_t, id);
	for (guint id = tree->nodes->len - 1; id > TREE_ROOT; id--)
		tree_node(tree, tree_node(tree, id)->parent)->total += tree_node(tree, id)->total;
	g_clear_pointer(&screen->rows, g_array_unref);
	if (screen->callee == NO_LABEL) {
		screen->rows = functions_list(tree, screen->order);
	} else {
		g_autoptr(GPtrArray) callers = functions_callers(tree);

		screen->rows = g_steal_pointer(&callers->pdata[screen->callee])
				       ?: g_array_new(false, false, sizeof(struct function_row));
	}
}

struct screen *screen_open(const struct profile *profile, const struct view_options *view,
			   GError **error)
{
	SCREEN *terminal = newterm(NULL, stdout, stdin);
	struct screen *screen;

	if (!terminal) {
		fail(error, "cannot use this terminal. Check that TERM is set, to xterm for one");
		return NULL;
	}
	screen = g_new(struct screen, 1);
	*screen = (struct screen){ terminal, profile->title, table_tree_new(view),
				   g_array_new(false, true, sizeof(uint64_t)), .callee = NO_LABEL };
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(25);
	curs_set(0);
	start_color();
	use_default_colors();
	init_pair(1, COLOR_YELLOW, -1);
	list_rows(screen);
	draw(screen);
	return screen;
}

void screen_close(struct screen *screen)
{
	endwin();
	delscreen(screen->terminal);
	call_tree_free(screen->tree);
	g_array_unref(screen->weights);
	g_array_unref(screen->rows);
	g_free(screen->amount);
	g_free(screen);
}

void screen_add(struct screen *screen, const struct profile *profile,
		const struct pipeline_counts *counts)
{
	g_autofree char *amount = NULL;
	bool is_level = false;

	if (screen->is_paused)
		return;
	for (guint id = 0; id < profile->values->len; id++)
		is_level |= profile_shows(profile, id) && profile_value(profile, id)->is_level;
	for (guint id = 0; id < screen->weights->len; id++) {
		uint64_t *weight = &g_array_index(screen->weights, uint64_t, id);

		/* A level's totals are all that is held now, and not only what is new. */
		*weight = is_level ? 0 : *weight * 3 / 4;
	}
	for (guint i = 0; i < profile->totals->len; i++) {
		const struct profile_total *total = profile_total(profile, i);
		uint32_t node;

		if (!profile_shows(profile, total->value))
			continue;
		node = call_tree_node(screen->tree, profile, total->thread, total->stack);
		g_array_set_size(screen->weights, screen->tree->nodes->len);
		g_array_index(screen->weights, uint64_t, node) += total->weight * WEIGHT_SCALE;
	}
	screen->counts = *counts;
	g_free(screen->amount);
	amount = profile_amount(profile->unit, profile->total_weight);
	screen->amount = profile->unit == UNIT_SAMPLES
				 ? NULL
				 : g_strdup_printf("%s: %s%s", profile->event, amount,
						   is_level ? "" : " lately");
	list_rows(screen);
	draw(screen);
}

static void show_callers(struct screen *screen, uint32_t callee)
{
	screen->callee = callee;
	screen->selected = 0;
}

static void take_key(struct screen *screen, int key)
{
	if (key == KEY_UP || key == 'k')
		screen->selected--;
	else if (key == KEY_DOWN || key == 'j')
		screen->selected++;
	else if (key == KEY_PPAGE || key == KEY_NPAGE)
		screen->selected += (key == KEY_PPAGE ? -1 : 1) * (LINES - HEADER_LINES - 1);
	else if ((key == '\n' || key == KEY_RIGHT) && screen->rows->len)
		show_callers(screen, function_row(screen->rows, screen->selected)->label);
	else if (key == ESCAPE || key == KEY_LEFT)
		show_callers(screen, NO_LABEL);
	else if (key == 's')
		screen->order = screen->order == ORDER_BY_SELF ? ORDER_BY_TOTAL : ORDER_BY_SELF;
	else if (key == 'p' || key == ' ')
		screen->is_paused = !screen->is_paused;
	else if (key == 'r')
		g_array_set_size(screen->weights, 0);
}

bool screen_take_keys(struct screen *screen)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	for (int key; (key = getch()) != ERR;) {
		if (key == 'q')
			return false;
		take_key(screen, key);
		list_rows(screen);
		draw(screen);
	}
	/*
	 * With no events requested, poll reports only a hangup or an error: the terminal is gone.
	 */
	return poll(&input, 1, 0) <= 0;
}

#endif
