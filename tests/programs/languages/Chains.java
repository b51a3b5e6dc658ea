// Call chains that are known by construction: java Chains MODE SECONDS [VERSION_TO_CLAIM].
// A comment "at: NAME" marks the line that NAME's frame must have.
import java.io.InputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;
import java.security.MessageDigest;
import java.util.Arrays;
import java.util.function.LongUnaryOperator;

public class Chains {
	static volatile long sink;
	static long end;

	static boolean goesOn() {
		return System.nanoTime() < end;
	}

	static long leaf(long x) {
		// A loop that cannot be counted has a safepoint under every collector, and so a description.
		for (long left = 30000; left > 0; left -= 1 + (x & 1)) x = x * 31 + (x >>> 7); // at: Chains.leaf
		return x;
	}

	static long price(long x) {
		return leaf(x) + 1; // at: Chains.price
	}

	static class Cart {
		long total(long x) {
			return price(x) + 2; // at: Cart.total
		}
	}

	static long checkout(long x) {
		return new Cart().total(x) + 3; // at: Chains.checkout
	}

	static void shop() {
		while (goesOn())
			sink = checkout(sink); // at: Chains.shop
	}

	// Calls so short that many samples fall in prologues, epilogues and dispatch stubs.
	interface Step {
		long next(long x);
	}

	static long tiny(long x) {
		return x + 1;
	}

	static long dispatch(Step[] steps, long x) {
		for (Step step : steps) x = step.next(x);
		return x;
	}

	static void calls() {
		Step[] steps = { x -> tiny(x), x -> tiny(x) * 3, x -> tiny(x) ^ 5, Chains::tiny };
		while (goesOn())
			for (int i = 0; i < 1000; i++) sink = dispatch(steps, sink);
	}

	static long digest(MessageDigest sha, byte[] bytes) {
		return sha.digest(Arrays.copyOf(bytes, bytes.length))[0] + (long)Math.pow(Math.sin(sink), 1.1);
	}

	static long fail(long x) {
		throw new IllegalStateException();
	}

	static void stubs() throws Exception {
		MessageDigest sha = MessageDigest.getInstance("SHA-256");
		byte[] bytes = new byte[4096];
		while (goesOn()) {
			try {
				sink = fail(digest(sha, bytes));
			} catch (IllegalStateException expected) {
				sink++;
			}
		}
	}

	static native long throughC(long x);

	static long fromC(long x) {
		return checkout(x);
	}

	static native void claimVersion(int major);

	static void loadLibrary() {
		System.load(new java.io.File("chains_jni.so").getAbsolutePath());
	}

	static void jni() {
		loadLibrary();
		while (goesOn()) sink = throughC(sink);
	}

	// Retargeting this call site deoptimises every method that has inlined it.
	public static final MutableCallSite SITE = new MutableCallSite(MethodType.methodType(long.class));
	public static final MethodHandle CONSTANT = SITE.dynamicInvoker();

	static void retarget(long x) {
		SITE.setTarget(MethodHandles.constant(long.class, x));
	}

	public static long leafA(long x, boolean isLast) {
		if (isLast) retarget(x);
		for (int i = 0; i < (isLast ? 500000 : 1500); i++) x = x * 31 + (x >>> 7);
		return x;
	}

	public static long leafB(long x, boolean isLast) {
		if (isLast) retarget(x);
		for (int i = 0; i < (isLast ? 500000 : 1500); i++) x = x * 37 + (x >>> 7);
		return x;
	}

	public static long base() {
		try {
			return (long)CONSTANT.invokeExact();
		} catch (Throwable impossible) {
			throw new AssertionError(impossible);
		}
	}

	// Twins, whose code and metadata are the same size, so that each takes the other's place.
	public static class Left implements LongUnaryOperator {
		public long applyAsLong(long i) {
			return leafA(base(), i % 700 == 699) + 1;
		}
	}

	public static class Rite implements LongUnaryOperator {
		public long applyAsLong(long i) {
			return leafB(base(), i % 700 == 699) + 1;
		}
	}

	static class Throwaway extends ClassLoader {
		LongUnaryOperator load(String name) throws Exception {
			byte[] bytes = new byte[4096];
			try (InputStream in = Chains.class.getResourceAsStream(name + ".class")) {
				return (LongUnaryOperator)defineClass(name, bytes, 0, in.read(bytes))
					.getConstructor().newInstance();
			}
		}
	}

	static void turns() throws Exception {
		retarget(0);
		for (int turn = 0; goesOn(); turn++) {
			LongUnaryOperator twin = new Throwaway().load(turn % 2 == 0 ? "Chains$Left" : "Chains$Rite");
			for (int i = 0; i < 7000; i++) sink = twin.applyAsLong(i);
			twin = null;
			if (turn % 3 == 0) System.gc();
		}
	}

	static void yielding() {
		while (goesOn()) {
			Thread.yield();
			for (int i = 0; i < 10; i++) sink = checkout(sink);
		}
	}

	static void steady() {
		shop();
	}

	static void virtual(Runnable task) throws Exception {
		((Thread)Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
	}

	static void nap() {
		try {
			Thread.sleep((end - System.nanoTime()) / 1000000); // at: nap
		} catch (InterruptedException unexpected) {
			throw new AssertionError(unexpected);
		}
	}

	static void naps() {
		new Thread(Chains::nap).start();
		nap();
	}

	static long descend(int depth) {
		return depth == 0 ? checkout(sink) : descend(depth - 1) + 1;
	}

	static long größe𝒳(long x) {
		return checkout(x);
	}

	public static void main(String[] arguments) throws Exception {
		end = System.nanoTime() + (long)(Double.parseDouble(arguments[1]) * 1e9);
		if (arguments.length > 2) {
			loadLibrary();
			claimVersion(Integer.parseInt(arguments[2]));
		}
		System.out.println("ready");
		switch (arguments[0]) {
		case "shop": shop(); break; // at: Chains.main
		case "calls": calls(); break;
		case "stubs": stubs(); break;
		case "jni": jni(); break;
		case "turns": turns(); break;
		case "yielding": virtual(Chains::yielding); break;
		case "steady": virtual(Chains::steady); break;
		case "naps": naps(); break;
		case "deep": while (goesOn()) sink = descend(1000); break;
		case "letters": while (goesOn()) sink = größe𝒳(sink); break;
		default: throw new IllegalArgumentException(arguments[0]);
		}
	}
}
