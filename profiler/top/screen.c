#include "config.h"

#ifdef HAVE_NCURSES

#include "profiler/top/screen.h"

#include <inttypes.h>
#include <ncurses.h>
#include <poll.h>
#include <unistd.h>

#include "profiler/base/error.h"
#include "profiler/top/browser.h"
#include "profiler/top/window.h"
#include "report/model/text.h"

#define HEADER_LINES 3
#define BAR_WIDTH 10
#define ESCAPE 27
#define DELETE 127
#define CONTROL_U 21

enum prompt { PROMPT_NONE, PROMPT_SEARCH, PROMPT_SAVE };

struct screen {
	SCREEN *terminal;
	char *title;
	struct browser browser;
	struct pipeline_counts counts;
	bool is_paused;
	int first_shown;
	/* What is being typed on the last line. */
	enum prompt prompt;
	GString *path;
	/* Shown there until the next key, or NULL. */
	char *notice;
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
	g_autofree char *text = NULL, *plain = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	/* A character that is being typed can be incomplete. */
	plain = plain_text(text);
	if (move(line, 0) == ERR)
		return;
	print_clipped(plain);
	mvchgat(line, 0, -1, style, 0, NULL);
}

static uint64_t bar_weight(const struct browser *browser, int index)
{
	const struct function_row *row = function_row(browser->rows, index);

	return browser->order == ORDER_BY_SELF && browser->kind == LIST_FUNCTIONS ? row->self
										  : row->total;
}

static void draw_row(const struct screen *screen, int index)
{
	const struct browser *browser = &screen->browser;
	const struct function_row *row = function_row(browser->rows, index);
	/* The first row's bar is full, so that a flat profile has bars too. */
	double share = (double)bar_weight(browser, index) / (double)MAX(bar_weight(browser, 0), 1);
	g_autofree char *name = table_name(browser->table, row->label),
			*shares = browser_shares(browser, row);
	int line = HEADER_LINES + index - screen->first_shown;

	print_line(line, index == browser->selected ? A_REVERSE : A_NORMAL, "%s  %*s  %s%s", shares,
		   BAR_WIDTH, "", name,
		   tree_label(browser->table->tree, row->label)->kind == LABEL_KERNEL ? "  [kernel]"
										      : "");
	mvhline(line, 17, ACS_CKBOARD | COLOR_PAIR(1), (int)(share * BAR_WIDTH + 0.5));
}

static void draw_header(const struct screen *screen)
{
	const struct pipeline_counts *counts = &screen->counts;
	const struct profile *profile = screen->browser.profile;
	g_autofree char *amount = profile_amount(profile->unit, profile->total_weight),
			*columns = browser_shares(&screen->browser, NULL),
			*heading = browser_heading(&screen->browser);
	bool has_samples = screen->browser.window.length;
	char span[32] = "";

	print_line(0, A_BOLD, "unspool top: %s", screen->title);
	if (screen->browser.window.length > 1)
		g_snprintf(span, sizeof(span), " in the last %.0f s",
			   (double)profile->duration_ns / 1e9);
	print_line(1, A_NORMAL, "%s%" PRIu64 " samples, %.1f%% whole stacks%s%s%s%s%s",
		   screen->is_paused ? "(paused) " : "", counts->samples,
		   pipeline_percent_whole(counts), has_samples ? ". " : "", profile->event,
		   has_samples ? ": " : "", has_samples ? amount : "", span);
	print_line(2, A_BOLD | A_UNDERLINE, "%s  %*s  %s", columns, BAR_WIDTH, "", heading);
}

static void draw_footer(const struct screen *screen)
{
	const struct browser *browser = &screen->browser;

	if (screen->prompt == PROMPT_SEARCH)
		print_line(LINES - 1, A_BOLD, "Search: %s_", browser->search->str);
	else if (screen->prompt == PROMPT_SAVE)
		print_line(LINES - 1, A_BOLD, "Save as (.txt for these rows): %s_",
			   screen->path->str);
	else if (screen->notice)
		print_line(LINES - 1, A_BOLD, "%s", screen->notice);
	else if (browser->kind == LIST_THREADS)
		print_line(LINES - 1, A_DIM,
			   "q quit  Enter its functions  Esc back  / search  p pause  w save  r "
			   "reset");
	else
		print_line(LINES - 1, A_DIM,
			   "q quit  Enter callers  c callees  t threads  / search  p pause  w save "
			   " Esc back  s sort  r reset");
}

static void draw(struct screen *screen)
{
	struct browser *browser = &screen->browser;
	int count = (int)browser->rows->len, room = MAX(LINES - HEADER_LINES - 1, 1);

	browser->selected = CLAMP(browser->selected, 0, MAX(count - 1, 0));
	screen->first_shown =
		CLAMP(screen->first_shown, browser->selected - room + 1, browser->selected);
	erase();
	draw_header(screen);
	for (int i = screen->first_shown; i < MIN(count, screen->first_shown + room); i++)
		draw_row(screen, i);
	if (!count)
		print_line(HEADER_LINES, A_DIM,
			   browser->profile->total_weight ? "  None." : "  Waiting for samples.");
	draw_footer(screen);
	refresh();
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
	*screen = (struct screen){ terminal, g_strdup(profile->title), .path = g_string_new(NULL) };
	browser_init(&screen->browser, view);
	cbreak();
	noecho();
	nodelay(stdscr, true);
	keypad(stdscr, true);
	set_escdelay(25);
	curs_set(0);
	start_color();
	use_default_colors();
	init_pair(1, COLOR_YELLOW, -1);
	draw(screen);
	return screen;
}

void screen_close(struct screen *screen)
{
	endwin();
	delscreen(screen->terminal);
	browser_clear(&screen->browser);
	g_free(screen->title);
	g_string_free(screen->path, true);
	g_free(screen->notice);
	g_free(screen);
}

void screen_add(struct screen *screen, const struct profile *profile, uint64_t duration_ns,
		const struct pipeline_counts *counts)
{
	if (screen->is_paused || screen->prompt == PROMPT_SAVE)
		return;
	window_add(&screen->browser.window, profile, duration_ns);
	screen->counts = *counts;
	browser_update(&screen->browser);
	draw(screen);
}

static void ask_for_path(struct screen *screen)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_local();
	g_autofree char *name = g_date_time_format(now, "top-%Y%m%d-%H%M%S.unspool");

	g_string_assign(screen->path, name);
	screen->prompt = PROMPT_SAVE;
}

static void save(struct screen *screen)
{
	g_autoptr(GError) error = NULL;

	screen->notice = browser_save(&screen->browser, screen->path->str, &error)
				 ? g_strconcat("Saved ", screen->path->str, NULL)
				 : g_strconcat("Not saved: ", error->message, NULL);
}

static void take_typed_key(struct screen *screen, int key)
{
	GString *text = screen->prompt == PROMPT_SEARCH ? screen->browser.search : screen->path;
	const char *last = g_utf8_find_prev_char(text->str, text->str + text->len);

	if (key == '\n' && screen->prompt == PROMPT_SAVE)
		save(screen);
	else if (key == ESCAPE || key == CONTROL_U)
		g_string_truncate(text, 0);
	else if (key == KEY_BACKSPACE || key == DELETE || key == '\b')
		g_string_truncate(text, last ? (size_t)(last - text->str) : 0);
	else if (key >= ' ' && key <= UCHAR_MAX)
		g_string_append_c(text, (char)key);
	if (key == '\n' || key == ESCAPE)
		screen->prompt = PROMPT_NONE;
}

/* Returns whether the key only moves the selection. */
static bool take_movement(struct browser *browser, int key)
{
	if (key == KEY_UP || key == 'k')
		browser->selected--;
	else if (key == KEY_DOWN || key == 'j')
		browser->selected++;
	else if (key == KEY_PPAGE || key == KEY_NPAGE)
		browser->selected += (key == KEY_PPAGE ? -1 : 1) * (LINES - HEADER_LINES - 1);
	else
		return key == KEY_RESIZE;
	return true;
}

static void take_command(struct screen *screen, int key)
{
	struct browser *browser = &screen->browser;

	if (key == '\n' || key == KEY_RIGHT || key == 'c')
		browser_open(browser, key == 'c' ? LIST_CALLEES : LIST_CALLERS);
	else if (key == '\t' && (browser->kind == LIST_CALLERS || browser->kind == LIST_CALLEES))
		browser_show(browser, browser->kind == LIST_CALLERS ? LIST_CALLEES : LIST_CALLERS);
	else if (key == 't')
		browser_show(browser,
			     browser->kind == LIST_THREADS ? LIST_FUNCTIONS : LIST_THREADS);
	else if (key == ESCAPE || key == KEY_LEFT)
		browser_go_back(browser);
	else if (key == 's')
		browser->order = browser->order == ORDER_BY_SELF ? ORDER_BY_TOTAL : ORDER_BY_SELF;
	else if (key == 'p' || key == ' ')
		screen->is_paused = !screen->is_paused;
	else if (key == 'r')
		window_clear(&browser->window);
	else if (key == '/')
		screen->prompt = PROMPT_SEARCH;
	else if (key == 'w')
		ask_for_path(screen);
}

bool screen_take_keys(struct screen *screen)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	for (int key; (key = getch()) != ERR;) {
		g_clear_pointer(&screen->notice, g_free);
		if (key == 'q' && !screen->prompt)
			return false;
		if (screen->prompt || !take_movement(&screen->browser, key)) {
			(screen->prompt ? take_typed_key : take_command)(screen, key);
			browser_update(&screen->browser);
		}
		draw(screen);
	}
	/*
	 * With no events requested, poll reports only a hangup or an error: the terminal is gone.
	 */
	return poll(&input, 1, 0) <= 0;
}

#endif
