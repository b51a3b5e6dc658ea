/* How a profile's weights are set against a baseline's, and how far sampling alone moves them. */
#pragma once

#include "report/model/profile.h"

/* A change is beyond noise if it is more than this many standard errors. */
#define NOISE_DEVIATIONS 3

struct comparison {
	/* It compares amounts, and not shares. */
	bool is_absolute;
	/* Turns the baseline's weights into the profile's unit. It is 1 unless the rates differ. */
	double rate;
	/* Makes a weight of the baseline comparable: by `rate`, or so that the totals are equal. */
	double scale;
	/* For the baseline and then the profile: the total weight, and that of one sample. */
	double whole[2];
	double quantum[2];
};

struct comparison comparison_of(const struct profile *before, const struct profile *after,
				bool is_absolute);
/* These two are in the weights of the later profile. */
double comparison_change(const struct comparison *comparison, uint64_t before, uint64_t after);
/* The largest change that sampling explains. */
double comparison_noise(const struct comparison *comparison, uint64_t before, uint64_t after);
bool comparison_is_beyond_noise(const struct comparison *comparison, uint64_t before,
				uint64_t after);
