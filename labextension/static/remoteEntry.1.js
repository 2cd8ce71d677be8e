// C++ highlighting for cells that start with %%cuda, in JupyterLab 4.
//
// JupyterLab loads a prebuilt extension as a container of module federation: an object with `init`
// and `get`. This one needs only modules that JupyterLab shares, so it is its own source and there
// is nothing to build. Browsers cache it for good, so change the number in its name with its text.
(() => {
  const MAGIC = /^\s*%%(cuda|cu|cuda_group_save)(\s|$)/;
  const WORDS =
    /\b(?:(__(?:global|device|host|shared|constant|managed|restrict|forceinline|noinline|launch_bounds)__)|threadIdx|blockIdx|blockDim|gridDim|warpSize)\b/g;
  const SHARED = [
    "@jupyterlab/codemirror",
    "@codemirror/state",
    "@codemirror/view",
    "@codemirror/language",
  ];
  let scope;

  async function shared(name) {
    const [version] = Object.values(scope[name]);
    return (await version.get())();
  }

  function cudaWords({ Decoration, EditorView, MatchDecorator, ViewPlugin }) {
    const [qualifier, builtin] = ["qualifier", "builtin"].map((kind) =>
      Decoration.mark({ class: `nbcuda-${kind}` }),
    );
    const inner = (kind) => `.nbcuda-${kind}, .nbcuda-${kind} span`;
    const marks = new MatchDecorator({
      regexp: WORDS,
      decoration: (match) => (match[1] ? qualifier : builtin),
    });
    const track = (view) => ({
      found: marks.createDeco(view),
      update(change) {
        this.found = marks.updateDeco(change, this.found);
      },
    });
    return [
      ViewPlugin.define(track, { decorations: (plugin) => plugin.found }),
      EditorView.baseTheme({
        [inner("qualifier")]: { color: "var(--jp-mirror-editor-keyword-color)", fontWeight: "bold" },
        [inner("builtin")]: { color: "var(--jp-mirror-editor-builtin-color)" },
      }),
    ];
  }

  function plugin(lab, { Compartment, EditorState, Prec }, view, { indentUnit }) {
    async function activate(app, extensions, languages) {
      const cpp = (await languages.getLanguage("text/x-c++src")).support;
      // An editor uses the first language that it is given, and the notebook gives it Python.
      const cuda = Prec.highest([cpp, indentUnit.of("  "), cudaWords(view)]);
      const choose = (text) => (MAGIC.test(text) ? cuda : none);
      const none = [];
      extensions.addExtension({
        name: "nbcuda:highlighting",
        factory: ({ model }) => {
          const slot = new Compartment();
          const follow = EditorState.transactionExtender.of(({ newDoc, startState }) => {
            const wanted = choose(newDoc.sliceString(0, 200));
            return wanted === slot.get(startState) ? null : { effects: slot.reconfigure(wanted) };
          });
          const first = slot.of(choose(model.sharedModel.getSource()));
          return lab.EditorExtensionRegistry.createImmutableExtension([first, follow]);
        },
      });
    }
    const requires = [lab.IEditorExtensionRegistry, lab.IEditorLanguageRegistry];
    return { id: "nbcuda:highlighting", autoStart: true, requires, activate };
  }

  (window._JUPYTERLAB ??= {}).nbcuda = {
    init(given) {
      scope = given;
    },
    async get() {
      const modules = await Promise.all(SHARED.map(shared));
      return () => ({ __esModule: true, default: plugin(...modules) });
    },
  };
})();
