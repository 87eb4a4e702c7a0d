"""Writes the STEP and IGES files, in inches, with Open CASCADE: pip install cadquery-ocp-novtk"""

from OCP.BRepPrimAPI import BRepPrimAPI_MakeCylinder
from OCP.gp import gp_Trsf, gp_Vec
from OCP.IGESControl import IGESControl_Writer
from OCP.Interface import Interface_Static
from OCP.Quantity import Quantity_Color, Quantity_TOC_RGB
from OCP.STEPCAFControl import STEPCAFControl_Writer
from OCP.TCollection import TCollection_ExtendedString
from OCP.TDataStd import TDataStd_Name
from OCP.TDocStd import TDocStd_Document
from OCP.TopLoc import TopLoc_Location
from OCP.XCAFDoc import XCAFDoc_ColorSurf, XCAFDoc_DocumentTool

INCH = 25.4
pin = BRepPrimAPI_MakeCylinder(INCH, 2 * INCH).Shape()
document = TDocStd_Document(TCollection_ExtendedString("XCAF"))
shapes = XCAFDoc_DocumentTool.ShapeTool_s(document.Main())
part, assembly = shapes.AddShape(pin, False), shapes.NewShape()
TDataStd_Name.Set_s(part, TCollection_ExtendedString("pin"))
XCAFDoc_DocumentTool.ColorTool_s(document.Main()).SetColor(
    part, Quantity_Color(1, 0, 0, Quantity_TOC_RGB), XCAFDoc_ColorSurf
)
for number, name in enumerate(("left pin", "right pin")):
    (move := gp_Trsf()).SetTranslation(gp_Vec(3 * INCH * number, 0, 0))
    TDataStd_Name.Set_s(shapes.AddComponent(assembly, part, TopLoc_Location(move)), TCollection_ExtendedString(name))
shapes.UpdateAssemblies()

step = STEPCAFControl_Writer()
Interface_Static.SetCVal_s("write.step.unit", "INCH")
step.Perform(document, "pins.step")
iges = IGESControl_Writer("IN", 1)
iges.AddShape(pin)
iges.Write("pin.igs")
