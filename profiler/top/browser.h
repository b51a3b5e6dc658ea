/* What `unspool top` lists, and how keys change that. It knows no terminal. */
#pragma once

#include "report/tables/table.h"

enum listing_kind { LIST_FUNCTIONS, LIST_CALLERS, LIST_CALLEES, LIST_THREADS };

struct browser {
	struct view_options view;
	/* See window.h. */
	GQueue window;

	enum listing_kind kind;
	enum function_order order;
	/* The function whose callers or callees are listed. */
	char *function;
	/* If not 0, only this thread counts. */
	int tid;
	char *thread_title;
	/* Only the rows whose names contain it are listed. */
	GString *search;
	int selected;

	/* browser_update derives the rest. */
	struct profile *profile;
	struct table *table;
	/* Of struct function_row. */
	GArray *rows;
};

void browser_init(struct browser *browser, const struct view_options *view);
void browser_clear(struct browser *browser);
/* Call it after any change but that of `selected`. */
void browser_update(struct browser *browser);

/* Lists the selected function's callers or callees, or the selected thread's functions. */
void browser_open(struct browser *browser, enum listing_kind kind);
void browser_show(struct browser *browser, enum listing_kind kind);
/* Undoes the search, then the listing, then the choice of a thread. */
void browser_go_back(struct browser *browser);
/* A name in .txt gets the rows, and any other the samples, in the format of its ending. */
bool browser_save(const struct browser *browser, const char *path, GError **error);
/* "CALLERS OF main". Free it with g_free. */
char *browser_heading(const struct browser *browser);
/* A row's shares, or for NULL, their headings. Free it with g_free. */
char *browser_shares(const struct browser *browser, const struct function_row *row);
