// A consumer that ignores repeats and lets corrections replace what they correct.
//
//   AMQP_URL=amqp://user:password@host:5672 java -cp amqp-client.jar:slf4j-api.jar Consumer.java Q.OBS.TO.NAME

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.LongString;
import java.net.URLDecoder;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

public class Consumer {
    static final Pattern STANDARD_NAME = Pattern.compile("(?id)^(Z|WIGOS)_.+_\\d{8}");
    static final Pattern NAME_CORRECTION = Pattern.compile("(?i)-CC([A-X])(\\.|\\z)");
    static final Pattern MARK_CORRECTION = Pattern.compile("^CC([A-X])\\z");
    static final Pattern JSON_TOKEN = Pattern.compile("(?s)\"(?:[^\"\\\\]++|\\\\.)*+\"|[\\[\\]{}]|[\\w.+-]+");
    static final Pattern JSON_ESCAPE = Pattern.compile("\\\\(?:u(\\p{XDigit}{4})|(.))");

    record Report(Map<String, Object> headers, byte[] body) {}

    // What is held of one observation. In a real consumer, these are columns beside the data.
    record Held(String version, Set<String> digests) {}

    public static void main(String[] args) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(System.getenv("AMQP_URL"));
        Channel channel = factory.newConnection().createChannel();
        channel.basicQos(100);
        MessageDigest sha256 = MessageDigest.getInstance("SHA-256");
        Map<List<String>, Held> held = new HashMap<>();
        channel.basicConsume(args[0], false, (tag, delivery) -> {
            try {
                for (Report r : unpack(delivery.getProperties().getHeaders(), delivery.getBody())) {
                    String action = take(held, r.headers(), HexFormat.of().formatHex(sha256.digest(r.body())));
                    byte[] name = text(r.headers(), "FileName").getBytes(StandardCharsets.ISO_8859_1);
                    System.out.println(action + " " + new String(name, StandardCharsets.UTF_8) + " " + r.body().length);
                }
            } catch (RuntimeException e) {
                e.printStackTrace();
                System.exit(1); // The message stays in the queue.
            }
            channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false); // Only once all its reports are stored.
        }, tag -> System.exit(1));
    }

    // Returns the reports in a message of any form.
    static List<Report> unpack(Map<String, Object> headers, byte[] body) {
        String form = text(headers, "Form");
        String chars = new String(body, StandardCharsets.ISO_8859_1);
        if (!form.equals("batch")) {
            int start = form.equals("cts2") ? chars.indexOf(';') + 1 : 0;
            return List.of(new Report(headers, Arrays.copyOfRange(body, start, body.length)));
        }
        List<Report> reports = new ArrayList<>();
        for (ByteBuffer rest = ByteBuffer.wrap(body); rest.hasRemaining(); ) {
            int end = chars.indexOf('\n', rest.position());
            Map<String, Object> h = readLine(chars.substring(rest.position(), end));
            byte[] data = new byte[Integer.parseInt(text(h, "size"))];
            rest.position(end + 1).get(data);
            reports.add(new Report(h, data));
        }
        return reports;
    }

    // Reads a batch's line, less its "extra". The JDK has no JSON parser; a real consumer uses a library.
    static Map<String, Object> readLine(String line) {
        Map<String, Object> h = new HashMap<>();
        List<String> escaped = new ArrayList<>();
        String name = null;
        int depth = 0;
        for (Matcher tokens = JSON_TOKEN.matcher(line); tokens.find(); ) {
            String token = tokens.group();
            if (token.equals("{") || token.equals("[")) {
                depth++;
            } else if (token.equals("}") || token.equals("]")) {
                depth--;
                name = depth == 1 ? null : name;
            } else if (name == null) {
                name = unquote(token);
            } else if (depth == 1) {
                h.put(name, unquote(token));
                name = null;
            } else if (name.equals("escaped")) {
                escaped.add(unquote(token));
            }
        }
        for (String header : escaped) { // URLDecoder would read "+" as a space.
            h.put(header, URLDecoder.decode(text(h, header).replace("+", "%2B"), StandardCharsets.ISO_8859_1));
        }
        return h;
    }

    // Gives a JSON value as text() does, with one character for each byte.
    static String unquote(String token) {
        String inner = token.startsWith("\"") ? token.substring(1, token.length() - 1) : token;
        return JSON_ESCAPE.matcher(inner).replaceAll(found -> {
            int code = found.group(1) != null ? Integer.parseInt(found.group(1), 16)
                : "\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(found.group(2)));
            byte[] bytes = Character.toString(code).getBytes(StandardCharsets.UTF_8);
            return Matcher.quoteReplacement(new String(bytes, StandardCharsets.ISO_8859_1));
        });
    }

    // Says what to do: store a new observation, replace all that is held of it, add to that, or skip.
    static String take(Map<List<String>, Held> held, Map<String, Object> h, String digest) {
        List<String> key = observation(h, digest);
        String version = version(h);
        Held old = held.get(key);
        if (old == null || version.compareTo(old.version()) > 0) {
            held.put(key, new Held(version, new HashSet<>(Set.of(digest))));
            return old == null ? "store" : "replace";
        }
        return version.equals(old.version()) && old.digests().add(digest) ? "add" : "skip";
    }

    // Equal for two reports only when they are surely versions of one observation.
    static List<String> observation(Map<String, Object> h, String digest) {
        String name = text(h, "FileName");
        String mark = text(h, "BBB").toUpperCase(Locale.ROOT);
        if (STANDARD_NAME.matcher(name).find()) {
            name = NAME_CORRECTION.matcher(name).replaceAll("$2");
            mark = MARK_CORRECTION.matcher(mark).replaceAll("");
            digest = "";
        }
        String source = text(h, "IIIII").isEmpty() ? text(h, "Sender") : text(h, "IIIII");
        return List.of(text(h, "TYPE"), source, time(h, "OTime"), name, mark, digest);
    }

    // The higher correction letter wins, then the later SendTime.
    static String version(Map<String, Object> h) {
        Matcher mark = MARK_CORRECTION.matcher(text(h, "BBB").toUpperCase(Locale.ROOT));
        Matcher name = NAME_CORRECTION.matcher(text(h, "FileName"));
        String letter = mark.find() ? mark.group(1) : name.find() ? name.group(1) : "-";
        return letter.toUpperCase(Locale.ROOT) + time(h, "SendTime");
    }

    // Makes both spellings of a time compare as text.
    static String time(Map<String, Object> h, String name) {
        return (text(h, name).replaceAll("\\D", "") + "0".repeat(23)).substring(0, 23);
    }

    // One character for each byte, so that names that are not UTF-8, such as GBK ones, stay distinct.
    static String text(Map<String, Object> h, String name) {
        Object value = h.getOrDefault(name, "");
        return value instanceof LongString s ? new String(s.getBytes(), StandardCharsets.ISO_8859_1) : value.toString();
    }
}
