/* The native half of Chains.java. It spells out the little of JNI that it needs. */
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

/* The places of two functions in a JNIEnv's table. */
enum { GET_STATIC_METHOD_ID = 113, CALL_STATIC_LONG_METHOD = 135 };

typedef void *(*find_method)(void ***env, void *chains, const char *name, const char *signature);
typedef int64_t (*call_method)(void ***env, void *chains, void *method, ...);

static __attribute__((noinline)) int64_t call_back(void ***env, void *chains, int64_t x)
{
	void *method = ((find_method)(*env)[GET_STATIC_METHOD_ID])(env, chains, "fromC", "(J)J");

	return ((call_method)(*env)[CALL_STATIC_LONG_METHOD])(env, chains, method, x) + 1;
}

int64_t Java_Chains_throughC(void ***env, void *chains, int64_t x)
{
	return call_back(env, chains, x) + 1;
}

/* A row of gHotSpotVMStructs. */
struct field {
	const char *owner, *name, *type;
	int32_t is_static;
	uint64_t offset;
	uint8_t *address;
};

/* Makes this JVM pass for another version. */
void Java_Chains_claimVersion(void ***env, void *chains, int32_t major)
{
	for (const struct field *field = *(struct field **)dlsym(RTLD_DEFAULT, "gHotSpotVMStructs");
	     field->owner; field++) {
		if (strcmp(field->name, "_vm_major_version") == 0 ||
		    (strcmp(field->owner, "JDK_Version") == 0 && field->is_static))
			*field->address = (uint8_t)major;
	}
}
