// A consumer that ignores repeats and lets corrections replace what they correct.
//
//   AMQP_URL=amqp://user:password@host:5672 java -cp amqp-client.jar:slf4j-api.jar Consumer.java Q.OBS.TO.NAME

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

public class Consumer {
    public static void main(String[] args) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(System.getenv("AMQP_URL"));
        Channel channel = factory.newConnection().createChannel();
        channel.basicQos(100);
        // In a real consumer, a column of the table that holds the data.
        Map<List<String>, String> versions = new HashMap<>();
        channel.basicConsume(args[0], false, (tag, delivery) -> {
            Map<String, Object> h = delivery.getProperties().getHeaders();
            if (version(h).compareTo(versions.getOrDefault(observation(h), "")) > 0) {
                versions.put(observation(h), version(h));
                System.out.println("store " + text(h, "FileName") + " " + delivery.getBody().length);
            } else {
                System.out.println("skip " + text(h, "FileName"));
            }
            channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false); // Only once it is stored.
        }, tag -> System.exit(1));
    }

    // What a correction replaces. A file that covers many stations is known by its name.
    static List<String> observation(Map<String, Object> h) {
        String source = h.containsKey("IIIII") ? text(h, "IIIII") : text(h, "Sender") + "/" + text(h, "FileName");
        return List.of(text(h, "TYPE"), source, text(h, "OTime"));
    }

    // Sorts a first issue before CCA, CCA before CCB, and equal marks by when they were sent.
    static String version(Map<String, Object> h) {
        String mark = text(h, "BBB");
        return (mark.startsWith("CC") || mark.startsWith("AA") ? mark.substring(2) : "-") + text(h, "SendTime");
    }

    // The client gives a header as a LongString, not a String.
    static String text(Map<String, Object> h, String name) {
        return h.getOrDefault(name, "").toString();
    }
}
