// Streamlit's own query parameters would add an entry to the browser's history for each move of a
// slider, and Back would then seem to do nothing.
export default function ({ data }) {
  const address = new URL(location.href);
  for (const [name, values] of Object.entries(data.choices)) {
    address.searchParams.delete(name);
    for (const value of values) address.searchParams.append(name, value);
  }
  history.replaceState(history.state, "", address);
}
