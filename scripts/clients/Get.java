// Prints the body of each URL, or the class of the failure.
import java.net.URI;

class Get {
    public static void main(String[] urls) {
        for (String url : urls) {
            try (var body = URI.create(url).toURL().openStream()) {
                body.transferTo(System.out);
            } catch (java.io.IOException failure) {
                System.out.println(failure.getClass().getSimpleName());
            }
        }
    }
}
