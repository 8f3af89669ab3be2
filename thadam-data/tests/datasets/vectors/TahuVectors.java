import static org.eclipse.tahu.message.model.MetricDataType.*;

import ch.qos.logback.classic.LoggerContext;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Date;
import java.util.HexFormat;
import java.util.List;
import org.eclipse.tahu.message.SparkplugBPayloadEncoder;
import org.eclipse.tahu.message.model.*;
import org.eclipse.tahu.util.CompressionAlgorithm;
import org.eclipse.tahu.util.PayloadUtil;
import org.slf4j.LoggerFactory;

/**
 * Prints tahu.jsonl: messages from Eclipse Tahu's encoder, each with the events that it means.
 * `.ci/run sparkplug_vectors` runs it with the pinned version, and compares.
 */
public class TahuVectors {
    static final Date TIME = new Date(1_700_000_000_000L);
    static final String TIME_TEXT = "\"2023-11-14T22:13:20.000000000Z\"";
    static final ObjectMapper JSON = new ObjectMapper();

    static final List<Metric> named = new ArrayList<>();
    static final List<Metric> aliased = new ArrayList<>();
    static final List<List<?>> events = new ArrayList<>();

    public static void main(String[] args) throws Exception {
        // Tahu logs to standard output.
        ((LoggerContext) LoggerFactory.getILoggerFactory()).stop();
        addNumbers();
        addOthers();
        for (var code : List.of(192, 500, 0)) {
            add(Int32, code, code.toString(), code == 192 ? "good" : code == 0 ? "bad" : "uncertain");
            var quality = new PropertyValue<>(PropertyDataType.Int32, code);
            var set = new PropertySet.PropertySetBuilder().addProperty("Quality", quality);
            named.get(named.size() - 1).setProperties(set.createPropertySet());
            aliased.get(aliased.size() - 1).setProperties(set.createPropertySet());
        }

        var birth = new ArrayList<>(named);
        birth.add(metric("Motor", Template, motor(null, (short) 0)));
        write("NBIRTH/n", payload(0, birth), false);
        write("NDATA/n", payload(1, named), true);
        write("NDATA/n", payload(2, aliased), true);
        write("NDATA/n", PayloadUtil.compress(payload(3, aliased), true), false);
        var gzip = PayloadUtil.compress(payload(4, aliased), CompressionAlgorithm.GZIP, true);
        gzip.getMetrics().forEach(algorithm -> algorithm.setTimestamp(TIME));
        write("NDATA/n", gzip, false);
    }

    static void addNumbers() throws Exception {
        var most = new BigInteger("18446744073709551615");
        add(Int8, (byte) -128, "-128");
        add(Int16, (short) -2, "-2");
        add(Int32, Integer.MIN_VALUE, "-2147483648");
        add(Int64, Long.MIN_VALUE, "-9223372036854775808");
        add(UInt8, (short) 255, "255");
        add(UInt16, 65535, "65535");
        add(UInt32, 4294967295L, "4294967295");
        add(UInt64, most, most.toString());
        add(Float, 1.23f, "1.23");
        add(Double, -0.1, "-0.1");
        add(Int8Array, new Byte[] {-23, 123}, "[-23,123]");
        add(Int16Array, new Short[] {-30000, 30000}, "[-30000,30000]");
        add(Int32Array, new Integer[] {-1, 315338746}, "[-1,315338746]");
        add(Int64Array, new Long[] {-4270929666821191986L}, "[-4270929666821191986]");
        add(UInt8Array, new Short[] {23, 250}, "[23,250]");
        add(UInt16Array, new Integer[] {30, 52360}, "[30,52360]");
        add(UInt32Array, new Long[] {52L, 3293969225L}, "[52,3293969225]");
        add(UInt64Array, new BigInteger[] {most}, "[" + most + "]");
        add(FloatArray, new Float[] {1.23f, 89.341f}, "[1.23,89.341]");
        add(DoubleArray, new Double[] {12.354213, 1022.9123213}, "[12.354213,1022.9123213]");
    }

    static void addOthers() throws Exception {
        Boolean[] flags = {false, false, true, true, false, true, false, false, true, true};
        add(Boolean, true, "true");
        add(String, "a\tb", "\"a\\tb\"");
        add(Text, "text", "\"text\"");
        add(UUID, "5f0c3b9e", "\"5f0c3b9e\"");
        add(DateTime, TIME, TIME_TEXT);
        add(Bytes, new byte[] {0, -1, 16}, "\"AP8Q\"");
        add(File, new File("a.txt", "report".getBytes()), "\"cmVwb3J0\"");
        add(Double, null, "null");
        add(BooleanArray, flags, Arrays.toString(flags));
        add(StringArray, new String[] {"ABC", "hello"}, "[\"ABC\",\"hello\"]");
        add(DateTimeArray, new Date[] {TIME}, "[" + TIME_TEXT + "]");

        var table = new DataSet.DataSetBuilder(2).addColumnNames(List.of("step", "offset"));
        table.addTypes(List.of(DataSetDataType.String, DataSetDataType.Int16));
        for (var offset : new Short[] {-5, 7}) {
            var row = new Row.RowBuilder().addValue(new Value<>(DataSetDataType.String, "s" + offset));
            table.addRow(row.addValue(new Value<>(DataSetDataType.Int16, offset)).createRow());
        }
        var rows = "[{\"step\":\"s-5\",\"offset\":-5},{\"step\":\"s7\",\"offset\":7}]";
        add(DataSet, table.createDataSet(), rows);
        add(Template, motor("Motor", (short) -40), "{\"on\":true,\"bearing\":{\"temp\":-40}}");
    }

    /** A template within a template. With no reference, it is the definition. */
    static Template motor(String reference, short temp) throws Exception {
        var bearing = new Template.TemplateBuilder().templateRef("Bearing");
        bearing.addMetric(metric("temp", Int16, temp));
        return new Template.TemplateBuilder()
                .templateRef(reference)
                .definition(reference == null)
                .addParameter(new Parameter("poles", ParameterDataType.Int32, 4))
                .addMetric(metric("on", Boolean, true))
                .addMetric(metric("bearing", Template, bearing.createTemplate()))
                .createTemplate();
    }

    static void add(MetricDataType type, Object value, String meant) throws Exception {
        add(type, value, meant, "good");
    }

    static void add(MetricDataType type, Object value, String meant, String quality) throws Exception {
        long alias = named.size();
        var name = alias + "/" + type;
        named.add(new Metric.MetricBuilder(name, type, value).alias(alias).timestamp(TIME).createMetric());
        aliased.add(new Metric.MetricBuilder(alias, type, value).timestamp(TIME).createMetric());
        events.add(List.of(name, JSON.readTree(meant), quality));
    }

    static Metric metric(String name, MetricDataType type, Object value) throws Exception {
        return new Metric.MetricBuilder(name, type, value).timestamp(TIME).createMetric();
    }

    static SparkplugBPayload payload(long seq, List<Metric> metrics) {
        var builder = new SparkplugBPayload.SparkplugBPayloadBuilder(seq);
        return builder.setTimestamp(TIME).addMetrics(metrics).createPayload();
    }

    static void write(String topic, SparkplugBPayload payload, boolean withoutTypes) throws Exception {
        var hex = HexFormat.of().formatHex(new SparkplugBPayloadEncoder().getBytes(payload, withoutTypes));
        var line = JSON.createObjectNode().put("topic", "spBv1.0/g/" + topic).put("hex", hex);
        System.out.println(line.set("events", JSON.valueToTree(events)).toString());
    }
}
