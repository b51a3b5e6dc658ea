// A small HTTP service: java Server PORT.
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.TreeMap;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;

public class Server {
	static void handle(HttpExchange exchange) throws IOException {
		TreeMap<String, Integer> items = new TreeMap<>();
		for (int i = 0; i < 200; i++)
			items.put(String.format("item %d", i * 7919 % 200), i);
		byte[] body = items.entrySet().stream().map(Object::toString)
			.collect(Collectors.joining(",")).getBytes();
		exchange.sendResponseHeaders(200, body.length);
		exchange.getResponseBody().write(body);
		exchange.close();
	}

	public static void main(String[] arguments) throws IOException {
		System.setProperty("sun.net.httpserver.nodelay", "true");
		HttpServer server = HttpServer.create(
			new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 0);
		server.createContext("/", Server::handle);
		server.setExecutor(Executors.newFixedThreadPool(2));
		server.start();
	}
}
