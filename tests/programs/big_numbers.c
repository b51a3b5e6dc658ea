/* Arithmetic that runs in GMP's assembly, which has no unwind tables: big_numbers ROUNDS. */
#include <gmp.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	mpz_t big, root, quotient, modulus;

	mpz_inits(big, root, quotient, modulus, NULL);
	mpz_ui_pow_ui(modulus, 3, 1200);
	for (long round = 0; round < rounds; round++) {
		mpz_fac_ui(big, 3000 + (unsigned long)round);
		mpz_sqrt(root, big);
		mpz_tdiv_q(quotient, big, root);
		mpz_gcd(quotient, quotient, root);
		free(mpz_get_str(NULL, 10, root));
		mpz_powm(quotient, root, modulus, modulus);
	}
	mpz_clears(big, root, quotient, modulus, NULL);
	return 0;
}
