# Writes a Java program that keeps javac busy: awk -v classes=N -f large_program.awk
BEGIN {
	for (i = 0; i < classes; i++) {
		file = "Part" i ".java"
		print "import java.util.*;\nimport java.util.stream.*;\nclass Part" i " {" >file
		for (j = 0; j < 8; j++) {
			print "static Map<String, List<Integer>> step" j "(List<String> words, int count) {" >file
			print "for (String word : words) try { switch (word) { case \"a\":" >file
			print "count += Part" (i * 7 + j) % classes ".step" j "(words, count).size(); } } finally { count++; }" >file
			print "return words.stream().filter(word -> word.length() > " j ").map(String::trim).collect(" >file
			print "Collectors.groupingBy(word -> word + 1, Collectors.mapping(String::length, Collectors.toList()))); }" >file
		}
		print "}" >file
		close(file)
	}
}
