/* The native half of Chains.java: Java calls this, and this calls Java. */
#include <jni.h>

JNIEXPORT jlong JNICALL Java_Chains_throughC(JNIEnv *env, jclass chains, jlong x);

static __attribute__((noinline)) jlong call_back(JNIEnv *env, jclass chains, jlong x)
{
	jmethodID method = (*env)->GetStaticMethodID(env, chains, "fromC", "(J)J");

	return (*env)->CallStaticLongMethod(env, chains, method, x) + 1;
}

JNIEXPORT jlong JNICALL Java_Chains_throughC(JNIEnv *env, jclass chains, jlong x)
{
	return call_back(env, chains, x) + 1;
}
