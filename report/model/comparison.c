#include "report/model/comparison.h"

#include <math.h>

#define NS_PER_US 1000.0
#define USUAL_PERIOD_US 1000.0

/*
 * The variance of a sum of samples is at most the sum times this. A wait or a block that is larger
 * than the period is always seen, so its size adds no noise.
 */
static double quantum_of(const struct profile *profile)
{
	double sum = 0, squares = 0;

	if (profile->unit == UNIT_MICROSECONDS)
		return profile->period_ns ? (double)profile->period_ns / NS_PER_US
					  : USUAL_PERIOD_US;
	if (profile->unit == UNIT_BYTES && profile->period_bytes)
		return (double)profile->period_bytes;
	if (profile->unit == UNIT_SAMPLES || profile->lacks_times)
		return pow(10, profile->decimals);
	for (uint32_t value = 0; value < MAX_VALUE_TYPES; value++) {
		if (value < MAX(profile->values->len, 1) && profile_shows(profile, value)) {
			sum += profile->moments[value].sum;
			squares += profile->moments[value].squares;
		}
	}
	return sum > 0 ? squares / sum : 1;
}

struct comparison comparison_of(const struct profile *before, const struct profile *after,
				bool is_absolute)
{
	struct comparison comparison = {
		is_absolute,
		.rate = pow(10, (double)after->decimals - (double)before->decimals),
		.whole = { (double)MAX(before->total_weight, 1),
			   (double)MAX(after->total_weight, 1) },
		.quantum = { quantum_of(before), quantum_of(after) },
	};

	if (before->unit == UNIT_SAMPLES && after->unit == UNIT_SAMPLES && before->period_ns &&
	    after->period_ns)
		comparison.rate *= (double)before->period_ns / (double)after->period_ns;
	comparison.scale =
		is_absolute ? comparison.rate : comparison.whole[1] / comparison.whole[0];
	return comparison;
}

double comparison_change(const struct comparison *comparison, uint64_t before, uint64_t after)
{
	return (double)after - (double)before * comparison->scale;
}

/* Amounts are taken for Poisson counts of samples, and shares for binomial proportions. */
double comparison_noise(const struct comparison *comparison, uint64_t before, uint64_t after)
{
	const double *quantum = comparison->quantum, *whole = comparison->whole;
	double counts[2] = { whole[0] / quantum[0], whole[1] / quantum[1] };
	double pooled = ((double)before / quantum[0] + (double)after / quantum[1]) /
			(counts[0] + counts[1]);

	if (comparison->is_absolute)
		return NOISE_DEVIATIONS *
		       sqrt((double)before * quantum[0] * comparison->scale * comparison->scale +
			    (double)after * quantum[1]);
	return NOISE_DEVIATIONS * whole[1] *
	       sqrt(pooled * MAX(1 - pooled, 0) * (1 / counts[0] + 1 / counts[1]));
}

bool comparison_is_beyond_noise(const struct comparison *comparison, uint64_t before,
				uint64_t after)
{
	/* A share of 100% has no noise, and scaling it leaves a rounding error. */
	return fabs(comparison_change(comparison, before, after)) >
	       comparison_noise(comparison, before, after) + 1e-9 * (double)after;
}
