// Tabs, with the roles and keys of the ARIA pattern. Every panel is printed, under its name.

class Tabs {
  /** `panels` maps each tab's name to its content. */
  constructor(panels) {
    this.items = Object.entries(panels).map(([name, content], index) => {
      const [tabId, panelId] = [`tab-${index}`, `panel-${index}`];
      const tab = button("tab", name, () => this.show(name));
      const panel = el(".panel", el("h2.print-only", name), content);
      withAttributes(tab, { role: "tab", id: tabId, "aria-controls": panelId });
      withAttributes(panel, { role: "tabpanel", id: panelId, "aria-labelledby": tabId });
      return { name, tab, panel };
    });
    this.panels = this.items.map((it) => it.panel);
    this.bar = el(".tabs", this.items.map((it) => it.tab));
    withAttributes(this.bar, { role: "tablist", "aria-label": "Views" });
    this.bar.onkeydown = (event) => this.moveByKey(event);
    this.show(this.items[0].name);
  }

  show(shown) {
    for (const { name, tab, panel } of this.items) {
      withAttributes(tab, { "aria-selected": name === shown, tabindex: name === shown ? 0 : -1 });
      panel.classList.toggle("print-only", name !== shown);
    }
  }

  moveByKey(event) {
    const at = this.items.findIndex((it) => it.tab === event.target);
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    const { name, tab } = this.items.at(to % this.items.length);
    this.show(name);
    tab.focus();
  }
}
