from ipywidgets.widgets.widget import _instances

CELL = """from nbcuda import course
@course.slide(count=(0, 4))
def share(count={}):
    return f"<b>{{12 // count}}", nbcuda.Block(count)"""


def test_it_follows_its_slider_and_hides_no_error(notebook):
    (shown,) = notebook(CELL.format(3)).shown
    box = _instances[shown["application/vnd.jupyter.widget-view+json"]["model_id"]]
    slider, picture = box.children
    assert "&lt;b&gt;4" in shown["text/html"] and "Block(x=3" in shown["text/html"]
    slider.value = 2
    assert "&lt;b&gt;6" in picture.value
    slider.value = 0
    assert "ZeroDivisionError" in picture.value
    assert isinstance(notebook(CELL.format(0)).error, ZeroDivisionError)
