<%@ page session="false" import="java.util.*" %>
<%
	TreeMap<String, Integer> items = new TreeMap<>();
	for (int i = 0; i < 40; i++)
		items.put(String.format("item %d", i * 7919 % 40), i);
	request.setAttribute("items", items);
%>
<h1>${items.size()} items for ${header["Host"]}</h1>
<ul>
<% for (Map.Entry<String, Integer> item : items.entrySet()) { %>
<li><%= item.getKey() %>: <%= item.getValue() %></li>
<% } %>
</ul>
