#pragma once

/* `text` as valid UTF-8, with spaces for control characters. Free it with g_free. */
char *plain_text(const char *text);
